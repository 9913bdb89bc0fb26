#include "agent/stacks/stacks.h"

#include <fmt/format.h>

#include <future>

#include "agent/stacks/idleness.h"
#include "agent/stacks/thread_wait.h"
#include "format/changes.h"
#include "format/errors.h"
#include "support/files.h"
#include "support/procfs.h"
#include "support/subprocess.h"
#include "support/text.h"

namespace ringside {
namespace {

// The helper answers with the tables of one process, under this id.
constexpr std::uint64_t kHelperProcess = 1;

NativeStack unwind_captured(const CapturedThread& thread, AddressSpace& space,
                            const ProcessMemory& memory) {
  constexpr std::size_t kMostFrames = 256;
  const std::uint64_t top = thread.state.registers[processor::kStackPointer].value_or(0);
  const auto read = [&](std::uint64_t address) -> std::optional<std::uint64_t> {
    std::uint64_t word = 0;
    const bool was_copied = address - top < thread.stack.size() &&
                            thread.stack.copy(reinterpret_cast<char*>(&word), sizeof word,
                                              address - top) == sizeof word;
    if (!was_copied && memory.read(address, &word, sizeof word) != sizeof word) return std::nullopt;
    return word;
  };
  NativeStack stack = unwind(thread.state, space, read);
  stack.frames.resize(std::min(stack.frames.size(), kMostFrames));
  return stack;
}

// An event loop with a short timeout is now and then caught between two waits.
std::map<pid_t, BlockedThread> find_blocked(pid_t pid, const std::vector<pid_t>& threads) {
  constexpr int kLooks = 5;
  std::map<pid_t, BlockedThread> found;
  for (int look = 0; look < kLooks && found.size() < threads.size(); ++look) {
    if (look > 0) sleep_for(kMillisecond);
    for (const pid_t thread : threads) {
      if (found.contains(thread)) continue;
      if (const auto blocked = where_blocked(pid, thread)) found[thread] = *blocked;
    }
  }
  return found;
}

Stacks read_native_stacks(pid_t pid) {
  const ProcessMemory memory(pid);
  const std::optional<std::string> map = read_file(fmt::format("/proc/{}/maps", pid));
  if (!map) throw_errno("cannot read its memory map");
  ModuleCache modules;
  AddressSpace space(pid, *map, modules);
  // Most threads of a process wait in the same few places.
  std::map<std::pair<Module*, std::uint64_t>, std::vector<SourceLocation>> described;
  Stacks stacks;
  Descriptors descriptors(pid);
  const std::vector<pid_t> threads = list_threads(pid);
  const std::map<pid_t, BlockedThread> blocked = find_blocked(pid, threads);
  for (const pid_t thread : threads) {
    const std::optional<CapturedThread> captured = capture_thread(pid, thread, memory);
    if (!captured) continue;
    const std::string name = name_of_thread(pid, thread);
    const std::size_t first = stacks.frames.size();
    const NativeStack stack = unwind_captured(*captured, space, memory);
    for (const CodeAddress& code : stack.frames) {
      std::vector<SourceLocation>& places = described[{code.module, code.address}];
      if (places.empty() && code.module != nullptr) places = code.module->describe(code.address);
      if (places.empty()) places.emplace_back().offset = code.address;
      for (const SourceLocation& place : places) {
        stacks.frames.push_back({0, thread, name, Language::kNative, place.function, place.file,
                                 place.line, place.module, place.offset});
      }
    }
    const std::span own = std::span(stacks.frames).subspan(first);
    if (blocked.contains(thread) && !own.empty()) {
      own.front().wait =
          find_thread_wait(blocked.at(thread), own, stack.is_whole, memory, descriptors);
    }
  }
  if (stacks.frames.empty()) {
    throw std::runtime_error("its threads cannot be read; is a debugger attached?");
  }
  return stacks;
}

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
  SnapshotRecord& snapshot = process.snapshot;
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
  for (FrameRecord& frame : stacks.frames) {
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
