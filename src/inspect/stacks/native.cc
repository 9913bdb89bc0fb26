#include <fmt/format.h>
#include <map>

#include "base/files.h"
#include "base/procfs.h"
#include "inspect/stacks/stacks.h"
#include "inspect/stacks/thread_wait.h"

namespace ringside {

namespace {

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

}  // namespace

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

}  // namespace ringside
