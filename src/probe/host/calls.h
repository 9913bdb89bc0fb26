// Traced calls of functions. Each is either timed, by a kCall and a kEnd in its thread's stream, or
// counted in a block of counts, so the two add up to the number of calls whatever the agent's pace.
//
// Calls are only counted while three quarters of the buffer are in use. The rest is kept for other
// events, for names and counts, and for the ends of timed calls. A counted call that is still open
// when there is room again, or that has lasted long, is taken off its count and timed after all.
#pragma once

#include <atomic>

#include "probe/host/markers.h"
#include "probe/traced_calls.h"

namespace ringside::host {

// About 0.4 ms on x86-64.
inline constexpr std::uint64_t kTicksOfLongCall = 1 << 20;

struct OpenCalls {
  struct Call {
    std::uintptr_t position;
    std::uint64_t began;
    std::uint32_t name;
  };

  bool is_full() const { return depth == calls.size(); }
  const Call& innermost() const { return calls[depth - 1]; }
  bool has_left_innermost(const probe::TracedCall& next) const {
    return depth > 0 && innermost().position < next.position + (next.is_tail_call ? 0 : 1);
  }

  std::uint32_t depth;
  // So many of the outermost are timed, and the others counted.
  std::uint32_t timed;
  // The agent takes more than `timed` to be open.
  bool owes_end;
  std::array<Call, buffer::Head::kLargestSize + 1> calls;
};

// Zeroed memory is valid, and is what a forked child finds.
struct ThreadCalls {
  struct Postponed {
    std::uint32_t name;
    std::uint32_t count;
  };

  OpenCalls& open(std::uint8_t nesting) { return stacks[nesting - buffer::kFunctionNesting]; }
  bool has_sent(std::uint32_t name) const { return (sent[name / 64] >> name % 64 & 1) != 0; }
  std::uint64_t* count_of(std::uint32_t name) const {
    std::uint64_t* block = counts[name / buffer::kBlockWords];
    return block != nullptr ? block + name % buffer::kBlockWords : nullptr;
  }

  // The buffer is looked at again after so many.
  std::uint32_t calls_until_check;
  bool is_crowded;
  bool has_postponed;
  std::array<OpenCalls, 2> stacks;
  std::array<std::uint64_t, buffer::kCallNames / 64> sent;
  std::array<std::uint64_t*, buffer::kCallNames / buffer::kBlockWords> counts;
  // The calls of signal handlers that came while the thread was recording something else.
  std::array<Postponed, 1024> postponed;
};

struct CallingThread {
  ThreadCalls* calls;
  // While it records a call: an address on its stack.
  std::uintptr_t busy_at;
};

// NOLINTNEXTLINE(bugprone-dynamic-static-initializers): it is constant.
[[gnu::tls_model("initial-exec")]] extern constinit thread_local CallingThread calling_thread;

[[gnu::always_inline]] inline std::uintptr_t place_on_stack(std::uint8_t nesting,
                                                            std::uintptr_t position) {
  return nesting == buffer::kFunctionNesting
             ? position
             : reinterpret_cast<std::uintptr_t>(__builtin_frame_address(0));
}

class RecordingCall {
 public:
  [[gnu::always_inline]] explicit RecordingCall(std::uintptr_t place) {
    calling_thread.busy_at = place;
    std::atomic_signal_fence(std::memory_order_seq_cst);
  }
  [[gnu::always_inline]] ~RecordingCall() {
    std::atomic_signal_fence(std::memory_order_seq_cst);
    calling_thread.busy_at = 0;
  }
  RecordingCall(const RecordingCall&) = delete;
  RecordingCall& operator=(const RecordingCall&) = delete;
};

probe::Entered try_enter_call(probe::TracedCall call);
bool try_leave_call(std::uint8_t nesting, std::uintptr_t position);

// Null unless functions are patched.
const probe::SampleRestorer* sample_restorer();

void end_thread_calls_and_markers();
// In the child of a fork. The calls that are open stay the parent's.
void forget_parents_calls();

}  // namespace ringside::host
