#pragma once

#include <sys/syscall.h>
#include <sys/ucontext.h>
#include <sys/user.h>

#include <array>
#include <cerrno>
#include <cstdint>
#include <cstring>
#include <optional>

namespace ringside::processor {

// The usual form of a frame. The caller's stack pointer is `size` above the stack pointer or the
// frame pointer. The others are offsets from there, or 0 for what is still in its register.
struct FrameLayout {
  std::int32_t size;
  std::int16_t return_address;
  std::int16_t frame_pointer;
  bool is_from_frame_pointer;
};

#if defined(__x86_64__)

// In DWARF's numbering.
inline constexpr int kFramePointer = 6;
inline constexpr int kStackPointer = 7;
inline constexpr int kRegisterCount = 16;

inline std::array<std::uint64_t, kRegisterCount> dwarf_registers(const user_regs_struct& r) {
  return {r.rax, r.rdx, r.rcx, r.rbx, r.rsi, r.rdi, r.rbp, r.rsp,
          r.r8,  r.r9,  r.r10, r.r11, r.r12, r.r13, r.r14, r.r15};
}
inline std::uint64_t program_counter(const user_regs_struct& registers) { return registers.rip; }

inline std::array<std::uint64_t, kRegisterCount> dwarf_registers(const ucontext_t& context) {
  constexpr std::array kOrder = {REG_RAX, REG_RDX, REG_RCX, REG_RBX, REG_RSI, REG_RDI,
                                 REG_RBP, REG_RSP, REG_R8,  REG_R9,  REG_R10, REG_R11,
                                 REG_R12, REG_R13, REG_R14, REG_R15};
  std::array<std::uint64_t, kRegisterCount> values{};
  for (int number = 0; number < kRegisterCount; ++number) {
    values[number] = context.uc_mcontext.gregs[kOrder[number]];
  }
  return values;
}
inline std::uint64_t program_counter(const ucontext_t& context) {
  return context.uc_mcontext.gregs[REG_RIP];
}
// A return address is always on the stack.
inline std::uint64_t link_register(const ucontext_t& /*context*/) { return 0; }

// The registers that a perf sample is asked for. It lists them in the order of these bits, and
// these are the places in that list of DWARF's registers and of the program counter.
inline constexpr std::uint64_t kPerfRegisterMask = 0xff01ff;
constexpr int perf_register_index(int dwarf_number) {
  return dwarf_number < 8 ? std::array{0, 3, 2, 1, 4, 5, 6, 7}[dwarf_number] : dwarf_number + 1;
}
inline constexpr int kPerfProgramCounterIndex = 8;

// The registers that a function keeps for its caller.
inline constexpr std::array kPreservedRegisters = {3, 6, 12, 13, 14, 15};
inline std::uint64_t plain_return_address(std::uint64_t address) { return address; }

// A counter that runs at a steady rate, and is the same on all cores.
inline std::uint64_t ticks() { return __builtin_ia32_rdtsc(); }
inline std::uint64_t ticks_in_about_a_microsecond() { return 2500; }
// The kernel's name for that counter, with a space on each side.
inline constexpr const char* kTickSourceAsListed = " tsc ";

// The compiler's own prefetch would fetch the line only for reading, unless told of a newer target.
inline void prefetch_for_writing(const void* address) {
  asm("prefetchw %0" ::"m"(*static_cast<const char*>(address)));
}

// Returns the new value. No signal or switch of threads can come between its load and its store,
// but another core can. A locked instruction would wait for all earlier stores to reach the cache.
inline std::uint64_t increment_without_barrier(std::uint64_t& counter) {
  std::uint64_t before = 1;
  asm volatile("xaddq %0, %1" : "+r"(before), "+m"(counter) : : "memory");
  return before + 1;
}

// Since this Linux, a CPU timer's signal is raised on the way back to user code, where it can
// interrupt no system call (HAVE_POSIX_CPU_TIMERS_TASK_WORK).
inline constexpr std::array kFirstLinuxToDeferTimers = {5, 9};

inline constexpr std::array kOlderRestartableCalls = {SYS_poll, SYS_select, SYS_pause};

// If a stop has made a system call fail with EINTR, changes the registers so that the kernel starts
// it again instead, and returns true.
inline bool restart_interrupted_call(user_regs_struct& registers) {
  constexpr std::int64_t kRestartUnlessHandled = 514;  // The kernel's ERESTARTNOHAND.
  if (static_cast<std::int64_t>(registers.orig_rax) < 0 ||
      static_cast<std::int64_t>(registers.rax) != -EINTR) {
    return false;
  }
  registers.rax = -kRestartUnlessHandled;
  return true;
}

// Where the instruction before a return address calls, if it is a direct call. `before` holds the
// eight bytes that end at that address.
inline std::optional<std::uint64_t> direct_call_target(std::uint64_t return_address,
                                                       std::uint64_t before) {
  if ((before >> 24 & 0xff) != 0xe8) return std::nullopt;
  return return_address + static_cast<std::int32_t>(before >> 32);
}

#elif defined(__aarch64__)

inline constexpr int kFramePointer = 29;
inline constexpr int kStackPointer = 31;
inline constexpr int kRegisterCount = 32;

inline std::array<std::uint64_t, kRegisterCount> dwarf_registers(
    const user_regs_struct& registers) {
  std::array<std::uint64_t, kRegisterCount> values{};
  std::memcpy(values.data(), registers.regs, sizeof registers.regs);
  values[kStackPointer] = registers.sp;
  return values;
}
inline std::uint64_t program_counter(const user_regs_struct& registers) { return registers.pc; }

inline std::array<std::uint64_t, kRegisterCount> dwarf_registers(const ucontext_t& context) {
  std::array<std::uint64_t, kRegisterCount> values{};
  std::memcpy(values.data(), context.uc_mcontext.regs, sizeof context.uc_mcontext.regs);
  values[kStackPointer] = context.uc_mcontext.sp;
  return values;
}
inline std::uint64_t program_counter(const ucontext_t& context) { return context.uc_mcontext.pc; }
inline std::uint64_t link_register(const ucontext_t& context) {
  return context.uc_mcontext.regs[30];
}

inline constexpr std::uint64_t kPerfRegisterMask = 0x1ffffffff;
constexpr int perf_register_index(int dwarf_number) { return dwarf_number; }
inline constexpr int kPerfProgramCounterIndex = 32;

inline constexpr std::array kPreservedRegisters = {19, 20, 21, 22, 23, 24, 25, 26, 27, 28, 29};
// Without its pointer authentication code.
inline std::uint64_t plain_return_address(std::uint64_t address) {
  return address & ((std::uint64_t{1} << 48) - 1);
}

inline std::uint64_t ticks() {
  std::uint64_t value = 0;
  asm volatile("mrs %0, cntvct_el0" : "=r"(value));
  return value;
}
inline std::uint64_t ticks_in_about_a_microsecond() {
  std::uint64_t hertz = 0;
  asm("mrs %0, cntfrq_el0" : "=r"(hertz));
  return hertz / 1'000'000;
}
inline constexpr const char* kTickSourceAsListed = " arch_sys_counter ";

inline void prefetch_for_writing(const void* address) { __builtin_prefetch(address, 1); }

inline std::uint64_t increment_without_barrier(std::uint64_t& counter) {
  return __atomic_add_fetch(&counter, 1, __ATOMIC_RELAXED);
}

inline constexpr std::array kFirstLinuxToDeferTimers = {5, 16};

inline constexpr std::array<int, 0> kOlderRestartableCalls = {};

// aarch64 cannot restart the call, because its first argument has been overwritten by then.
inline bool restart_interrupted_call(user_regs_struct& /*registers*/) { return false; }

inline std::optional<std::uint64_t> direct_call_target(std::uint64_t return_address,
                                                       std::uint64_t before) {
  const auto instruction = static_cast<std::uint32_t>(before >> 32);
  if (instruction >> 26 != 0b100101) return std::nullopt;
  return return_address - 4 + (static_cast<std::int32_t>(instruction << 6) >> 4);
}

#else
#error "Ringside runs on x86-64 and aarch64"
#endif

}  // namespace ringside::processor
