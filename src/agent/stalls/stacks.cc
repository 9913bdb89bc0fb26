#include "agent/stalls/stacks.h"

#include <fmt/format.h>

#include "agent/stalls/idleness.h"
#include "agent/stalls/stillness.h"
#include "base/files.h"
#include "base/procfs.h"
#include "base/subprocess.h"
#include "base/text.h"
#include "storage/changes.h"
#include "storage/errors.h"

namespace ringside {
namespace {

// The helper answers with the tables of one process, under this id.
constexpr std::uint64_t kOnlyProcess = 1;

}  // namespace

Stacks take_stacks(pid_t pid) try {
  if (pid == 0) return {{}, "no stack: the process cannot be seen from the agent's PID namespace"};
  // libdw would otherwise fetch debug information over the network.
  const std::optional<CommandResult> result =
      run_command({.arguments = {"/proc/self/exe", kStackHelperCommand, std::to_string(pid)},
                   .variables = {"DEBUGINFOD_URLS="},
                   .timeout = kLongestLook});
  if (!result) throw_errno("cannot start the helper");
  AgentLog log;
  apply_changes(result->output, log);
  ProcessLog& read = log.processes[kOnlyProcess];
  Stacks stacks{{read.frames.begin(), read.frames.end()},
                read.snapshot.problem,
                std::move(read.threads),
                read.snapshot.work,
                read.snapshot.step_name,
                read.snapshot.step};
  if (result->wait_status != 0 &&
      std::ranges::count(stacks.frames, Language::kNative, &StackFrame::language) == 0) {
    stacks.problem +=
        fmt::format("{}no native stack: {}", stacks.problem.empty() ? "" : "; ",
                    result->timed_out ? "reading it took too long"
                                      : "the helper " + describe_wait_status(result->wait_status));
  }
  return stacks;
} catch (const std::runtime_error& error) {
  return {{}, fmt::format("no stack: {}", error.what())};
}

void store_stacks(Stacks stacks, std::uint64_t request, Nanoseconds taken, ProcessLog& process) {
  StackSnapshot& snapshot = process.snapshot;
  const bool is_idle = waits_for_requests(process, stacks.frames);
  if (snapshot.is_idle != 0 && !is_idle) snapshot.idle_until = taken;
  if (is_idle || !may_stand_still(process, stacks)) {
    snapshot.still_since = 0;
  } else if (snapshot.still_since == 0 || has_run_since(process, stacks)) {
    snapshot.still_since = taken;
  }
  if (stacks.work != Work::kNone) {
    snapshot.work = stacks.work;
    snapshot.worked_until = taken;
  }
  snapshot.request = request;
  snapshot.taken = taken;
  snapshot.problem = std::move(stacks.problem);
  snapshot.is_idle = static_cast<Flag>(is_idle);
  snapshot.is_server |= snapshot.is_idle;
  snapshot.step_name = std::move(stacks.step_name);
  snapshot.step = stacks.step;
  process.threads = std::move(stacks.threads);
  process.frames = {};
  for (StackFrame& frame : stacks.frames) {
    frame.serial = static_cast<std::uint32_t>(process.frames.size());
    process.frames.put(std::move(frame));
  }
}

void run_stack_helper(pid_t pid) {
  AgentLog sent;
  read_stacks(pid, [&](const Stacks& stacks) {
    AgentLog log;
    store_stacks(stacks, 0, 0, log.processes[kOnlyProcess]);
    write_all(STDOUT_FILENO, encode_changes(sent, log));
    sent = std::move(log);
  });
}

}  // namespace ringside
