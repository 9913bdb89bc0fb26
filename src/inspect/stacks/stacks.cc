#include "inspect/stacks/stacks.h"

#include <fmt/format.h>

#include "base/procfs.h"
#include "inspect/stacks/follow.h"
#include "inspect/stacks/python.h"
#include "inspect/stacks/work.h"

namespace ringside {

void read_stacks(pid_t pid, const std::function<void(const Stacks&)>& hand_over) {
  std::map<pid_t, std::uint64_t> woken;
  for (const pid_t thread : list_threads(pid)) woken[thread] = times_blocked(pid, thread);

  PythonStacks python;
  Stacks& stacks = python.stacks;
  const auto note_problem = [&](const char* language, const std::runtime_error& error) {
    stacks.problem += fmt::format("{}no {} stack: {}", stacks.problem.empty() ? "" : "; ", language,
                                  error.what());
  };
  try {
    python = read_python_stacks(pid);
  } catch (const std::runtime_error& error) {
    note_problem("Python", error);
  }
  hand_over(stacks);

  try {
    NativeStacks native(pid);
    std::ranges::move(native.read_all(), std::back_inserter(stacks.frames));
    hand_over(stacks);
    follow_waits(pid, python.threads, stacks);
    stacks.work = find_work(pid, stacks, native);
  } catch (const std::runtime_error& error) {
    note_problem("native", error);
  }
  for (ThreadRecord& each : stacks.threads) {
    if (each.pid == 0) each.woken_before = woken[each.thread];
    each.woken_after = times_blocked(each.pid != 0 ? each.pid : pid, each.thread);
  }
  hand_over(stacks);
}

}  // namespace ringside
