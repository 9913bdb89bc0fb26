#include "agent/attach/observed_program.h"

#include "agent/profile/python_keys.h"

namespace ringside {
namespace {

buffer::Header describe_program(ProfileContext& context, pid_t pid,
                                const Interpreter& interpreter) {
  buffer::Header header;
  header.pid = innermost_pid(pid);
  header.started_ticks = context.clock.read().ticks;
  header.python_minor_version =
      interpreter.layout != nullptr ? interpreter.layout->minor_version : 0;
  header.python_runtime = interpreter.runtime;
  return header;
}

}  // namespace

ObservedProgram::ObservedProgram(ProfileContext& context, FollowedProcess& process,
                                 std::string_view map, const Interpreter& interpreter)
    : context_(context),
      process_(process),
      header_(describe_program(context, process.handle.pid(), interpreter)),
      // The first line is the program's own file, and tells its map from that of the next one.
      code_(process.handle.pid(), std::string(map.substr(0, map.find('-'))), context.modules),
      stacks_(context.out, interpreter.loop),
      blocked_(context, process, header_, code_, stacks_) {
  // The map is kept for samples that are read after the process has ended.
  code_.space_at(UINT64_MAX);
  try {
    memory_.emplace(process.handle.pid());
  } catch (const std::system_error&) {
    // The sampler of blocked threads reports a refusal.
    return;
  }
}

std::optional<std::vector<std::uint64_t>> ObservedProgram::read_python(
    const FollowedThread& thread) {
  constexpr int kTries = 3;
  for (int tries = 0; memory_ && tries < kTries; ++tries) {
    CachedMemory heap({&*memory_});
    PythonKeys found = read_python_keys(heap, header_, thread.pthread, stacks_);
    if (!found.is_torn) return std::move(found.keys);
  }
  return std::nullopt;
}

void ObservedProgram::add_sample(pid_t tid, const FollowedThread& thread,
                                 const PerfSample& sample) {
  // The kernel copies no Python frames, so they are read now. If the thread has gone to sleep
  // since, those of its last sample are the better guess.
  std::vector<std::uint64_t>& python_keys = last_python_keys_[tid];
  if (header_.python_runtime != 0) {
    auto keys = read_python(thread);
    if (keys && (python_keys.empty() || !where_blocked(process_.handle.pid(), tid))) {
      python_keys = std::move(*keys);
    }
  }
  // The outer part of a deep stack is not in the sample, but seldom changes.
  CachedMemory outer({memory_ ? &*memory_ : nullptr});
  const std::uint64_t top = sample.state.registers[processor::kStackPointer].value_or(0);
  const auto read = [&](std::uint64_t address) -> std::optional<std::uint64_t> {
    std::uint64_t word = 0;
    if (address >= top && address - top + sizeof word <= sample.stack.size()) {
      std::memcpy(&word, &sample.stack[address - top], sizeof word);
      return word;
    }
    const bool is_read = address >= top && memory_ && outer.read(address, &word, sizeof word);
    return is_read ? std::optional(word) : std::nullopt;
  };
  const NativeStack native = code_.unwind_at(UINT64_MAX, sample.state, read);
  context_.out.add(SampleRow{.thread = thread.row.id,
                             .time = sample.time,
                             .weight = context_.settings.probe.sample_period,
                             .stack = stacks_.make(native, python_keys, code_.space_at(UINT64_MAX)),
                             .is_whole = static_cast<Flag>(native.is_whole),
                             .cpu_time = sample.cpu_time});
}

void ObservedProgram::add_cpu_time(const FollowedThread& thread, Nanoseconds time,
                                   Nanoseconds now) {
  const auto python_keys = read_python(thread).value_or(std::vector<std::uint64_t>());
  context_.out.add(SampleRow{.thread = thread.row.id,
                             .time = now,
                             .weight = time,
                             .stack = stacks_.make({}, python_keys, code_.space_at(UINT64_MAX)),
                             .cpu_time = time});
}

}  // namespace ringside
