#pragma once

#include <algorithm>

#include "model/profile/timeline.h"

namespace ringside {

// Blocked threads are sampled about this often, so a timeline bridges a shorter gap between
// samples.
inline constexpr Nanoseconds kShortestSampleGap = 20 * kMillisecond;

// Turns a thread's samples into visits: a function is entered when it appears in a sample, and left
// when a sample lacks it.
class StackPath {
 public:
  // Calls `leave()` for each function that the stack lacks, innermost first, and `enter(frame)` for
  // each new one. A null stack leaves all.
  template <class Leave, class Enter>
  void move_to(const CallStack* stack, Leave leave, Enter enter) {
    next_.clear();
    for (; stack != nullptr; stack = stack->caller) next_.push_back(stack->frame);
    std::ranges::reverse(next_);
    const auto [old, added] =
        std::mismatch(frames_.begin(), frames_.end(), next_.begin(), next_.end(),
                      [](const CodeFrame* one, const CodeFrame* other) {
                        return one->function_id == other->function_id;
                      });
    for (auto left = frames_.end() - old; left > 0; --left) leave();
    for (auto frame = added; frame != next_.end(); ++frame) enter(**frame);
    std::swap(frames_, next_);
  }

 private:
  std::vector<const CodeFrame*> frames_;
  std::vector<const CodeFrame*> next_;
};

}  // namespace ringside
