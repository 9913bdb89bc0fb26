#include "agent/stalls/stacks.h"

#include <fmt/format.h>

#include "agent/stalls/idleness.h"
#include "base/files.h"
#include "base/procfs.h"
#include "base/subprocess.h"
#include "base/text.h"
#include "storage/changes.h"
#include "storage/errors.h"

namespace ringside {
namespace {

// The helper answers with the tables of two processes, under these ids.
constexpr std::uint64_t kPythonPart = 1;
constexpr std::uint64_t kNativePart = 2;

}  // namespace

Stacks take_stacks(pid_t pid) try {
  if (pid == 0) return {{}, "no stack: the process cannot be seen from the agent's PID namespace"};
  // libdw would otherwise fetch debug information over the network.
  const std::optional<CommandResult> result =
      run_command({.arguments = {"/proc/self/exe", kStackHelperCommand, std::to_string(pid)},
                   .variables = {"DEBUGINFOD_URLS="},
                   .timeout = kHelperTimeout});
  if (!result) throw_errno("cannot start the helper");
  AgentLog log;
  apply_changes(result->output, log);
  if (result->wait_status != 0) {
    log.processes[kNativePart].snapshot.problem =
        result->timed_out ? "reading it took too long"
                          : "the helper " + describe_wait_status(result->wait_status);
  }
  Stacks stacks;
  for (const auto& [id, part] : log.processes) {
    stacks.frames.insert(stacks.frames.end(), part.frames.begin(), part.frames.end());
    if (part.snapshot.problem.empty()) continue;
    stacks.problem += fmt::format("{}no {} stack: {}", stacks.problem.empty() ? "" : "; ",
                                  id == kPythonPart ? "Python" : "native", part.snapshot.problem);
  }
  return stacks;
} catch (const std::runtime_error& error) {
  return {{}, fmt::format("no stack: {}", error.what())};
}

void store_stacks(Stacks stacks, std::uint64_t request, Nanoseconds taken, ProcessLog& process) {
  StackSnapshot& snapshot = process.snapshot;
  const bool is_idle = waits_for_requests(process, stacks.frames);
  if (snapshot.is_idle != 0 && !is_idle) snapshot.idle_until = taken;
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
  // The quick part goes first, so that it survives a crash or a timeout in the other.
  for (const std::uint64_t part : {kPythonPart, kNativePart}) {
    AgentLog log;
    try {
      const auto read = part == kPythonPart ? read_python_stacks : read_native_stacks;
      store_stacks(read(pid), 0, 0, log.processes[part]);
    } catch (const std::runtime_error& error) {
      log.processes[part].snapshot.problem = error.what();
    }
    write_all(STDOUT_FILENO, encode_changes({}, log));
  }
}

}  // namespace ringside
