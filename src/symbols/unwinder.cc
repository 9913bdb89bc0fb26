#include "symbols/unwinder.h"

#include <elfutils/libdwfl.h>
#include <fcntl.h>
#include <fmt/core.h>

#include "support/files.h"

namespace ringside {
namespace {

constexpr std::size_t kMostFrames = 256;
constexpr std::size_t kWord = sizeof(std::uint64_t);

}  // namespace

ProcessMemory::ProcessMemory(pid_t pid)
    : file_(open(fmt::format("/proc/{}/mem", pid).c_str(), O_RDONLY | O_CLOEXEC)) {
  if (!file_) throw_errno("cannot read its memory");
}

std::string ProcessMemory::read(std::uint64_t address, std::size_t size) const {
  std::string bytes(size, '\0');
  bytes.resize(
      std::max<ssize_t>(pread(file_.get(), bytes.data(), size, static_cast<off_t>(address)), 0));
  return bytes;
}

// libdw sees one thread: the one being unwound.
struct UnwinderCallbacks {
  static pid_t next_thread(Dwfl* /*dwfl*/, void* /*unwinder*/, void** /*thread*/) { return 0; }

  static bool get_thread(Dwfl* /*dwfl*/, pid_t /*id*/, void* unwinder, void** thread) {
    *thread = unwinder;
    return true;
  }

  static bool read_memory(Dwfl* /*dwfl*/, Dwarf_Addr address, Dwarf_Word* result, void* unwinder) {
    const auto word = static_cast<const Unwinder*>(unwinder)->read_word(address);
    *result = word.value_or(0);
    return word.has_value();
  }

  static bool set_registers(Dwfl_Thread* thread, void* unwinder) {
    const ThreadState& state = static_cast<const Unwinder*>(unwinder)->thread_;
    for (int number = 0; number < processor::kRegisterCount; ++number) {
      const std::optional<std::uint64_t>& known = state.registers[number];
      const Dwarf_Word value = known.value_or(0);
      if (known) dwfl_thread_state_registers(thread, number, 1, &value);
    }
    dwfl_thread_state_register_pc(thread, state.program_counter);
    return true;
  }

  static constexpr Dwfl_Thread_Callbacks kTable = {next_thread,   get_thread, read_memory,
                                                   set_registers, nullptr,    nullptr};
};

Unwinder::Unwinder(AddressSpace& space, const ProcessMemory& memory, pid_t pid)
    : space_(space), memory_(memory), pid_(pid) {
  if (!dwfl_attach_state(space.dwfl(), nullptr, pid, &UnwinderCallbacks::kTable, this)) {
    throw std::runtime_error(fmt::format("cannot unwind it: {}", dwfl_errmsg(-1)));
  }
}

std::optional<std::uint64_t> Unwinder::read_word(std::uint64_t address) const {
  const std::uint64_t offset = address - thread_.registers[processor::kStackPointer].value_or(0);
  const bool copied = offset < thread_.stack.size() && thread_.stack.size() - offset >= kWord;
  const std::string bytes =
      copied ? thread_.stack.substr(offset, kWord) : memory_.read(address, kWord);
  if (bytes.size() != kWord) return std::nullopt;
  std::uint64_t word = 0;
  std::memcpy(&word, bytes.data(), kWord);
  return word;
}

std::vector<std::uint64_t> Unwinder::walk() {
  std::vector<std::uint64_t> addresses;
  const auto add_frame = [](Dwfl_Frame* frame, void* result) -> int {
    auto& frames = *static_cast<std::vector<std::uint64_t>*>(result);
    Dwarf_Addr address = 0;
    bool is_running = false;
    if (!dwfl_frame_pc(frame, &address, &is_running)) return DWARF_CB_ABORT;
    frames.push_back(is_running ? address : address - 1);
    return frames.size() < kMostFrames ? DWARF_CB_OK : DWARF_CB_ABORT;
  };
  dwfl_getthread_frames(space_.dwfl(), pid_, add_frame, &addresses);
  return addresses;
}

// The unwind tables mark a thread's first function by leaving its return address undefined.
bool Unwinder::is_outermost(std::uint64_t address) const {
  Dwfl_Module* module = dwfl_addrmodule(space_.dwfl(), address);
  Dwarf_Addr bias = 0;
  Dwarf_CFI* tables = module != nullptr ? dwfl_module_eh_cfi(module, &bias) : nullptr;
  Dwarf_Frame* frame = nullptr;
  if (tables == nullptr || dwarf_cfi_addrframe(tables, address - bias, &frame) != 0) return false;
  std::array<Dwarf_Op, 3> storage{};
  Dwarf_Op* operations = nullptr;
  std::size_t count = 0;
  const int return_register = dwarf_frame_info(frame, nullptr, nullptr, nullptr);
  const bool undefined =
      dwarf_frame_register(frame, return_register, storage.data(), &operations, &count) == 0 &&
      count == 0 && operations != nullptr;
  std::free(frame);
  return undefined;
}

bool Unwinder::could_call(std::uint64_t call_site, std::uint64_t callee) {
  const std::uint64_t return_address = call_site + 1;
  const auto target =
      processor::direct_call_target(return_address, read_word(return_address - kWord).value_or(0));
  // A call through a pointer or a linkage stub could go anywhere.
  return !target || space_.function_start(*target) != *target ||
         space_.function_start(callee) == *target;
}

std::vector<std::uint64_t> Unwinder::unwind(ThreadState thread) {
  constexpr int kMostGuesses = 64;
  thread_ = std::move(thread);
  std::vector<std::uint64_t> certain = walk();
  std::optional<std::uint64_t>& frame_pointer = thread_.registers[processor::kFramePointer];
  if (frame_pointer || certain.empty() || is_outermost(certain.back())) return certain;

  // A function needs its frame pointer, which points at a saved one followed by a return address.
  // Take the nearest such pair from which the walk is consistent and reaches the thread's start.
  const std::uint64_t top = thread_.registers[processor::kStackPointer].value_or(0);
  int guesses = 0;
  for (std::uint64_t offset = 0;
       offset + 2 * kWord <= thread_.stack.size() && guesses < kMostGuesses; offset += kWord) {
    const std::uint64_t return_address = read_word(top + offset + kWord).value_or(0);
    if (dwfl_addrmodule(space_.dwfl(), return_address) == nullptr ||
        !could_call(return_address - 1, certain.back())) {
      continue;
    }
    ++guesses;
    frame_pointer = top + offset;
    std::vector<std::uint64_t> guessed = walk();
    if (guessed.size() > certain.size() && is_outermost(guessed.back())) return guessed;
  }
  return certain;
}

}  // namespace ringside
