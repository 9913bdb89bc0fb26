#include "report/stack_text.h"

#include <fmt/format.h>

#include <algorithm>

#include "base/text.h"
#include "base/types/frames.h"
#include "model/stacks.h"

namespace ringside {
namespace {

constexpr std::size_t kMostFrames = 14;
constexpr std::size_t kLongestFunction = 60;

std::string name_of_frame(const StackFrame& frame) {
  return frame.function.empty() ? "?" : ellipsized(frame.function, kLongestFunction);
}

std::string place_of_frame(const StackFrame& frame) {
  if (!frame.file.empty()) {
    return fmt::format("{}:{}", Path(frame.file).filename().string(), frame.line);
  }
  const std::string module = Path(frame.module).filename().string();
  return frame.function.empty() ? fmt::format("{}+{:#x}", module, frame.offset) : module;
}

// A frame, or so many that are left out.
struct Line {
  const StackFrame* frame = nullptr;
  std::size_t omitted = 0;
};

// Of the framework's frames, only the innermost two and the one that the user's code has called say
// much. And a run of nameless frames in one library tells nothing more than its first.
std::vector<Line> fold(Stack stack) {
  const auto repeats = [](const StackFrame* inner, const StackFrame* outer) {
    return inner->function.empty() && outer->function.empty() && inner->module == outer->module;
  };
  stack.erase(std::unique(stack.begin(), stack.end(), repeats), stack.end());
  const auto is_users = [](const StackFrame* frame) { return is_users_frame(*frame); };
  const std::size_t first_users = std::ranges::find_if(stack, is_users) - stack.begin();
  const auto is_kept = [&](std::size_t index) {
    return first_users == stack.size() || index < 2 || index + 1 == first_users ||
           is_users(stack[index]);
  };
  std::vector<Line> lines;
  for (std::size_t index = 0; index < stack.size(); ++index) {
    const bool is_alone =
        index > 0 && is_kept(index - 1) && (index + 1 == stack.size() || is_kept(index + 1));
    if (is_kept(index) || is_alone) {
      lines.push_back({stack[index]});
    } else {
      (lines.back().frame == nullptr ? lines.back() : lines.emplace_back()).omitted += 1;
    }
  }
  if (lines.size() <= kMostFrames) return lines;
  // Both ends matter: what the thread is blocked in, and where it is in the program.
  const auto first = lines.begin() + kMostFrames / 2;
  const auto last = lines.end() - kMostFrames / 2;
  std::size_t omitted = 0;
  for (const Line& line : std::span(first, last)) omitted += std::max<std::size_t>(line.omitted, 1);
  lines.insert(lines.erase(first, last), {nullptr, omitted});
  return lines;
}

void add_thread(const Process& process, std::int32_t thread, EvidenceRows& rows) {
  const std::vector<Line> lines = fold(stack_of(process, thread));
  std::size_t width = 0;
  for (const Line& line : lines) {
    if (line.frame != nullptr) width = std::max(width, name_of_frame(*line.frame).size());
  }
  for (const auto& [frame, omitted] : lines) {
    rows.emplace_back("", frame != nullptr ? fmt::format("  {:<{}}  {}", name_of_frame(*frame),
                                                         width, place_of_frame(*frame))
                                           : fmt::format("  ({} more)", omitted));
  }
  const ThreadRecord* record = process.threads.find(static_cast<std::uint32_t>(thread));
  if (record != nullptr && !record->blocked_in.empty()) {
    rows.emplace_back("blocked", record->blocked_in);
  }
}

}  // namespace

void add_stacks(const Rank& rank, EvidenceRows& rows) {
  const Process& process = *rank.process;
  const std::int32_t own = representative_thread(rank);
  add_thread(process, own, rows);
  const std::vector<const ThreadRecord*> awaited = threads_awaited_by(process, own);
  for (const ThreadRecord* each : awaited) {
    rows.emplace_back("waits for",
                      fmt::format("{} ({} {}), in", each->role,
                                  each->thread == each->pid ? "pid" : "tid", each->thread));
    add_thread(process, each->thread, rows);
  }
  const ThreadRecord* first = process.threads.find(static_cast<std::uint32_t>(own));
  if (first != nullptr && std::ranges::count(awaited, first->waiter, &ThreadRecord::thread) > 0) {
    rows.emplace_back(
        "waits for",
        fmt::format("{} (tid {}), which is the first: they wait in a cycle", first->role, own));
  }
  // Those threads of a lock cycle that have not been shown.
  for (const std::int32_t thread : find_lock_cycle(process)) {
    if (thread == own || std::ranges::count(awaited, thread, &ThreadRecord::thread) > 0) continue;
    rows.emplace_back(
        "deadlock",
        fmt::format("tid {} waits for tid {}, in", thread,
                    process.threads.find(static_cast<std::uint32_t>(thread))->lock_holder));
    add_thread(process, thread, rows);
  }
}

}  // namespace ringside
