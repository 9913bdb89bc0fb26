// Ends the traced calls that a longjmp leaves. Later calls cannot always tell, since they may lie
// deeper on the stack than those did.
#include <bit>

#include "probe/functions/thunks.h"
#include "probe/hooks/next_definition.h"

namespace ringside::functions {
namespace {

// <setjmp.h> is left out, because it may rename these functions.
using JumpBuffer = const std::uintptr_t*;

// glibc hides it behind the thread's pointer guard (sysdeps/x86_64: jmpbuf-offsets.h, and
// PTR_MANGLE).
std::uintptr_t stack_pointer_in(JumpBuffer buffer) {
  constexpr int kStackPointer = 6;
  constexpr int kRotation = 17;
  std::uintptr_t guard = 0;
  asm("mov %%fs:0x30, %0" : "=r"(guard));
  return std::rotr(buffer[kStackPointer], kRotation) ^ guard;
}

void end_calls_left_for(JumpBuffer buffer) {
  if (recorder.leave != nullptr) {
    recorder.leave(buffer::kFunctionNesting, stack_pointer_in(buffer) - 1);
  }
}

}  // namespace

#pragma GCC visibility push(default)
extern "C" {
// NOLINTBEGIN(bugprone-reserved-identifier, readability-identifier-naming)
void siglongjmp(JumpBuffer buffer, int value) {
  end_calls_left_for(buffer);
  RINGSIDE_REAL(siglongjmp)(buffer, value);
}
// In glibc too, these are other names of that function.
[[gnu::alias("siglongjmp")]] void longjmp(JumpBuffer buffer, int value);
[[gnu::alias("siglongjmp")]] void _longjmp(JumpBuffer buffer, int value);
void __longjmp_chk(JumpBuffer buffer, int value) {
  end_calls_left_for(buffer);
  RINGSIDE_REAL(__longjmp_chk)(buffer, value);
}
// NOLINTEND(bugprone-reserved-identifier, readability-identifier-naming)
}
#pragma GCC visibility pop

}  // namespace ringside::functions
