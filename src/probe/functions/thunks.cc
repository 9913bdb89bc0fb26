// This file is compiled to use only general registers. All of those are saved, not only arguments
// and results: a compiler that knows what a callee changes keeps values in the others.
#include "probe/functions/thunks.h"

#include <cpuid.h>
#include <unwind.h>

#include "abi/shared_memory.h"

// The calls and returns below pair up, so that the processor predicts every return.
asm(R"(
  .macro ringside_save_registers
  .irp register, rax, rcx, rdx, rsi, rdi, r8, r9, r10, r11
  push %\register
  .endr
  and $-16, %rsp
  .endm

  .macro ringside_restore_registers below
  lea -\below-72(%rbp), %rsp
  .irp register, r11, r10, r9, r8, rdi, rsi, rdx, rcx, rax
  pop %\register
  .endr
  .endm

  .macro ringside_function name
  .globl \name
  .hidden \name
  .type \name, @function
  .p2align 4
\name:
  .endm

  .pushsection .text

  # Its unwind table skips the trampoline, which has none. From the top, the stack has the function's
  # return address, the trampoline's, and room for the two addresses that ringside_on_entry gives.
  ringside_function ringside_enter
  .cfi_startproc
  .cfi_def_cfa_offset 16
  endbr64
  sub $16, %rsp
  .cfi_def_cfa_offset 32
  push %rbp
  .cfi_def_cfa_offset 40
  .cfi_offset %rbp, -40
  mov %rsp, %rbp
  .cfi_def_cfa_register %rbp
  ringside_save_registers
  lea 8(%rbp), %rdi
  call ringside_on_entry
  test %al, %al
  ringside_restore_registers 0
  pop %rbp
  .cfi_def_cfa %rsp, 32
  .cfi_restore %rbp
  lea 16(%rsp), %rsp
  .cfi_def_cfa_offset 16
  jz 1f
  ret $8
1:
  ret
  .cfi_endproc
  .size ringside_enter, . - ringside_enter

  ringside_function ringside_leave
  .cfi_startproc
  push %rbp
  .cfi_def_cfa_offset 16
  .cfi_offset %rbp, -16
  mov %rsp, %rbp
  .cfi_def_cfa_register %rbp
  ringside_save_registers
  lea 8(%rbp), %rdi
  call ringside_on_return
  ringside_restore_registers 0
  pop %rbp
  .cfi_def_cfa %rsp, 8
  .cfi_restore %rbp
  ret
  .cfi_endproc
  .size ringside_leave, . - ringside_leave

  # Saves the x87, SSE, AVX and AVX-512 state, which takes at most 2,688 bytes. Its header, at 512,
  # must be zeroed first. The callee gets an empty x87 stack, as the ABI promises it.
  ringside_function ringside_call_saving_vectors
  .cfi_startproc
  push %rbp
  .cfi_def_cfa_offset 16
  .cfi_offset %rbp, -16
  mov %rsp, %rbp
  .cfi_def_cfa_register %rbp
  sub $2688, %rsp
  and $-64, %rsp
  .irp offset, 512, 520, 528, 536, 544, 552, 560, 568
  movq $0, \offset(%rsp)
  .endr
  mov $0xe7, %eax
  xor %edx, %edx
  xsave64 (%rsp)
  emms
  xchg %rdi, %rsi
  call *%rsi
  mov $0xe7, %eax
  xor %edx, %edx
  xrstor64 (%rsp)
  leave
  .cfi_def_cfa %rsp, 8
  .cfi_restore %rbp
  ret
  .cfi_endproc
  .size ringside_call_saving_vectors, . - ringside_call_saving_vectors

  # The stubs for one Unwinder. Their canonical frame address is `shift` above the caller's rsp.
  .macro ringside_stubs shift, personality
  .cfi_startproc
  .ifnb \personality
  .cfi_personality 0x1b, \personality
  .endif
  # CFA = rsp + shift + ((rip & 15) >= 10) * 8
  .cfi_escape 0x0f, 11, 0x77, \shift, 0x80, 0, 0x3f, 0x1a, 0x3a, 0x2a, 0x33, 0x24, 0x22
  .if \shift
  # rsp = CFA - shift
  .cfi_escape 0x16, 7, 2, 0x30 + \shift, 0x1c
  .endif
  # The return address is the push's operand: at stub + 10 + (*(stub + 6) & 0xffffffff).
  .cfi_escape 0x10, 16, 22, 0x80, 0, 0x09, 0xf0, 0x1a, 0x23, 6, 0x06, 0x0c, 0xff, 0xff, 0xff, 0xff
  .cfi_escape 0x1a, 0x80, 0, 0x09, 0xf0, 0x1a, 0x22, 0x23, 10
  .rept 32768
  call *-32(%rsp)
  push ringside_return_addresses + 8 * .Lstub(%rip)
  .byte 0xe9
  .long ringside_leave - . - 4
  int3
  .set .Lstub, .Lstub + 1
  .endr
  .cfi_endproc
  .endm

  ringside_function ringside_return_stubs
  .set .Lstub, 0
  ringside_stubs 8, ringside_on_unwinding
  ringside_stubs 8
  ringside_stubs 0
  .size ringside_return_stubs, . - ringside_return_stubs

  .popsection
)");

namespace ringside::functions {

probe::CallRecorder recorder{};
Unwinder unwinder = Unwinder::kGcc;

namespace {

constexpr int kStubBits = 15;
constexpr std::size_t kStubsOfUnwinder = 1 << kStubBits;
constexpr std::size_t kStubs = 3 * kStubsOfUnwinder;
constexpr std::size_t kStubSize = 16;
constexpr std::size_t kStubOffsetAfterCall = 4;
constexpr std::size_t kStubOffsetAfterPush = 10;

// The stack as ringside_enter has it.
struct EntryFrame {
  std::uintptr_t code;
  std::uintptr_t stub;
  std::uintptr_t after_call;
  std::uintptr_t return_address;
};

}  // namespace

extern "C" {
[[gnu::visibility("hidden")]] extern const char ringside_return_stubs[];
[[gnu::visibility("hidden")]] void ringside_call_saving_vectors(void (*function)(void*),
                                                                void* argument);
[[gnu::used]] std::array<std::uintptr_t, kStubs> ringside_return_addresses{};
}

namespace {

std::uintptr_t offset_in_stubs(std::uintptr_t address) {
  return address - reinterpret_cast<std::uintptr_t>(ringside_return_stubs);
}

// 0 if there is none left.
std::uintptr_t stub_for(std::uintptr_t return_address) {
  constexpr std::size_t kMostTries = 64;
  const std::size_t first = return_address * 0x9e3779b97f4a7c15 >> (64 - kStubBits);
  for (std::size_t tries = 0; tries < kMostTries && return_address != 0; ++tries) {
    const std::size_t index = static_cast<std::size_t>(shared::load(unwinder)) * kStubsOfUnwinder +
                              (first + tries) % kStubsOfUnwinder;
    std::uintptr_t& slot = ringside_return_addresses[index];
    if (shared::load(slot) == 0) shared::replace(slot, std::uintptr_t{0}, return_address);
    if (shared::load(slot) != return_address) continue;
    return reinterpret_cast<std::uintptr_t>(ringside_return_stubs) + index * kStubSize;
  }
  return 0;
}

template <class Work>
void saving_vectors(Work work) {
  ringside_call_saving_vectors([](void* given) { (*static_cast<Work*>(given))(); }, &work);
}

}  // namespace

bool is_in_stubs(std::uintptr_t address) { return offset_in_stubs(address) < kStubs * kStubSize; }

// Returns whether the function is to be called from a stub.
extern "C" [[gnu::used, gnu::flatten]] bool ringside_on_entry(EntryFrame& frame) {
  const auto& trampoline =
      *reinterpret_cast<const Trampoline*>(frame.after_call - offsetof(Trampoline, jump));
  const probe::TracedCall call{reinterpret_cast<std::uintptr_t>(&frame.return_address),
                               trampoline.name, buffer::kFunctionNesting,
                               is_in_stubs(frame.return_address)};
  frame.code = reinterpret_cast<std::uintptr_t>(&trampoline.code);
  frame.stub = call.is_tail_call ? 0 : stub_for(frame.return_address);
  if (frame.stub == 0 && !call.is_tail_call) {
    saving_vectors([&] { recorder.count(call); });
    return false;
  }
  probe::Entered entered = recorder.try_enter(call);
  if (entered == probe::Entered::kNotReady) saving_vectors([&] { entered = recorder.enter(call); });
  return entered == probe::Entered::kYes && !call.is_tail_call;
}

extern "C" [[gnu::used, gnu::flatten]] void ringside_on_return(std::uintptr_t position) {
  if (recorder.try_leave(buffer::kFunctionNesting, position)) return;
  saving_vectors([&] { recorder.leave(buffer::kFunctionNesting, position); });
}

// The stubs' personality routine. It calls nothing of the unwinder, which may be any.
extern "C" [[gnu::used]] _Unwind_Reason_Code ringside_on_unwinding(int /*version*/,
                                                                   _Unwind_Action actions) {
  if ((actions & _UA_CLEANUP_PHASE) != 0) recorder.leave_innermost(buffer::kFunctionNesting);
  return _URC_CONTINUE_UNWIND;
}

bool can_patch() {
  std::array<unsigned, 4> features{};
  __get_cpuid(1, features.data(), &features[1], &features[2], &features[3]);
  // This does nothing where there is no shadow stack.
  std::uint64_t shadow_stack = 0;
  asm volatile("rdsspq %0" : "+r"(shadow_stack));
  return (features[2] & bit_OSXSAVE) != 0 && shadow_stack == 0;
}

void restore_registers_in_stub(buffer::Sample& sample) {
  const std::uintptr_t offset = offset_in_stubs(sample.program_counter);
  if (offset % kStubSize >= kStubOffsetAfterPush) sample.registers[processor::kStackPointer] += 8;
  // Within the call, which may be its function's last instruction.
  sample.program_counter = ringside_return_addresses[offset / kStubSize] - 1;
}

void restore_return_addresses(std::span<std::uint64_t> words) {
  for (std::uint64_t& word : words) {
    if (!is_in_stubs(word) || offset_in_stubs(word) % kStubSize != kStubOffsetAfterCall) continue;
    word = ringside_return_addresses[offset_in_stubs(word) / kStubSize];
  }
}

}  // namespace ringside::functions
