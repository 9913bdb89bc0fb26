#include "agent/stalls/stacks.h"

#include <fmt/format.h>

#include <future>

#include "agent/stalls/idleness.h"
#include "base/files.h"
#include "base/procfs.h"
#include "base/subprocess.h"
#include "base/text.h"
#include "storage/changes.h"
#include "storage/errors.h"

namespace ringside {
namespace {

// The helper answers with the tables of one process, under this id.
constexpr std::uint64_t kHelperProcess = 1;

Stacks take_native_stacks(pid_t pid) try {
  // libdw would otherwise fetch debug information over the network.
  const std::optional<CommandResult> result =
      run_command({.arguments = {"/proc/self/exe", kStackHelperCommand, std::to_string(pid)},
                   .variables = {"DEBUGINFOD_URLS="},
                   .timeout = kHelperTimeout});
  if (!result) throw_errno("cannot start the helper");
  if (result->timed_out) throw std::runtime_error("reading it took too long");
  if (result->wait_status != 0) {
    throw std::runtime_error("the helper " + describe_wait_status(result->wait_status));
  }
  AgentLog log;
  apply_changes(result->output, log);
  const ProcessLog& process = log.processes[kHelperProcess];
  if (!process.snapshot.problem.empty()) throw std::runtime_error(process.snapshot.problem);
  return {{process.frames.begin(), process.frames.end()}, ""};
} catch (const std::runtime_error& error) {
  return {{}, fmt::format("no native stack: {}", error.what())};
}

}  // namespace

Stacks take_stacks(pid_t pid, const std::function<void(const Stacks&)>& if_delayed) {
  if (pid == 0) return {{}, "no stack: the process cannot be seen from the agent's PID namespace"};
  const auto patience = std::chrono::steady_clock::now() + std::chrono::milliseconds(700);
  std::future<Stacks> pending =
      std::async(std::launch::async | std::launch::deferred, take_python_stacks, pid);
  Stacks stacks = take_native_stacks(pid);
  if (if_delayed && pending.wait_until(patience) == std::future_status::timeout) {
    if_delayed({stacks.frames, "py-spy has not answered yet"});
  }
  const Stacks python = pending.get();
  stacks.frames.insert(stacks.frames.begin(), python.frames.begin(), python.frames.end());
  stacks.problem += (stacks.problem.empty() || python.problem.empty() ? "" : "; ") + python.problem;
  return stacks;
}

void store_stacks(Stacks stacks, std::uint64_t request, Nanoseconds taken, ProcessLog& process) {
  StackSnapshot& snapshot = process.snapshot;
  const bool is_idle = waits_for_requests(process, stacks.frames);
  // The native part of the same stacks may have come ahead.
  if (snapshot.is_idle != 0 && !is_idle && snapshot.taken != taken) snapshot.idle_until = taken;
  snapshot = {request,
              taken,
              std::move(stacks.problem),
              static_cast<Flag>(is_idle),
              static_cast<Flag>(is_idle || snapshot.is_server != 0),
              snapshot.idle_until};
  process.frames = {};
  for (StackFrame& frame : stacks.frames) {
    frame.serial = static_cast<std::uint32_t>(process.frames.size());
    process.frames.put(std::move(frame));
  }
}

void run_stack_helper(pid_t pid) {
  Stacks stacks;
  try {
    stacks = read_native_stacks(pid);
  } catch (const std::runtime_error& error) {
    stacks.problem = error.what();
  }
  AgentLog log;
  store_stacks(std::move(stacks), 0, 0, log.processes[kHelperProcess]);
  write_all(STDOUT_FILENO, encode_changes({}, log));
}

}  // namespace ringside
