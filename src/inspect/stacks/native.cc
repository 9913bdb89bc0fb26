#include "inspect/stacks/native.h"

#include <fmt/format.h>
#include "base/files.h"
#include "base/procfs.h"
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

std::string read_memory_map(pid_t pid) {
  std::optional<std::string> map = read_file(fmt::format("/proc/{}/maps", pid));
  if (!map) throw_errno("cannot read its memory map");
  return std::move(*map);
}

}  // namespace

NativeStacks::NativeStacks(pid_t pid)
    : pid_(pid), memory_(pid), space_(pid, read_memory_map(pid), modules_) {}

std::vector<StackFrame> NativeStacks::read(pid_t thread, bool* is_whole) {
  std::vector<StackFrame> frames;
  const std::optional<CapturedThread> captured = capture_thread(pid_, thread, memory_);
  if (!captured) return frames;
  const std::string name = name_of_thread(pid_, thread);
  const NativeStack stack = unwind_captured(*captured, space_, memory_);
  for (const CodeAddress& code : stack.frames) {
    std::vector<SourceLocation>& places = described_[{code.module, code.address}];
    if (places.empty() && code.module != nullptr) places = code.module->describe(code.address);
    if (places.empty()) places.emplace_back().offset = code.address;
    for (const SourceLocation& place : places) {
      frames.push_back({0, thread, name, Language::kNative, place.function, place.file, place.line,
                        place.module, place.offset});
    }
  }
  if (is_whole != nullptr) *is_whole = stack.is_whole;
  return frames;
}

std::vector<StackFrame> NativeStacks::read_all() {
  std::vector<StackFrame> frames;
  Descriptors descriptors(pid_);
  const std::vector<pid_t> threads = list_threads(pid_);
  const std::map<pid_t, BlockedThread> blocked = find_blocked(pid_, threads);
  for (const pid_t thread : threads) {
    bool is_whole = false;
    std::vector<StackFrame> own = read(thread, &is_whole);
    if (blocked.contains(thread) && !own.empty()) {
      own.front().wait = find_thread_wait(blocked.at(thread), own, is_whole, memory_, descriptors);
    }
    std::ranges::move(own, std::back_inserter(frames));
  }
  if (frames.empty()) {
    throw std::runtime_error("its threads cannot be read; is a debugger attached?");
  }
  return frames;
}

}  // namespace ringside
