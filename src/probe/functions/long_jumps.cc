// Ends the traced calls that a longjmp leaves. Later calls cannot always tell, since they may lie
// deeper on the stack than those did.
#include <dlfcn.h>

#include <bit>

#include "probe/functions/thunks.h"

namespace ringside::functions {
namespace {

// <setjmp.h> is left out, because it may rename these functions.
using JumpBuffer = const std::uintptr_t*;
using LongJump = void (*)(JumpBuffer, int);

LongJump find_next(const char* name) { return reinterpret_cast<LongJump>(dlsym(RTLD_NEXT, name)); }

// A signal handler may jump, and must not call dlsym. glibc's other three names are one function.
const LongJump plain_jump = find_next("siglongjmp");
const LongJump checked_jump = find_next("__longjmp_chk");

// glibc hides it behind the thread's pointer guard (sysdeps/x86_64: jmpbuf-offsets.h, and
// PTR_MANGLE).
std::uintptr_t stack_pointer_in(JumpBuffer buffer) {
  constexpr int kStackPointer = 6;
  constexpr int kRotation = 17;
  std::uintptr_t guard = 0;
  asm("mov %%fs:0x30, %0" : "=r"(guard));
  return std::rotr(buffer[kStackPointer], kRotation) ^ guard;
}

// `next` is null until this library's constructors have run.
void jump(LongJump next, const char* name, JumpBuffer buffer, int value) {
  if (recorder.leave != nullptr) {
    recorder.leave(buffer::kFunctionNesting, stack_pointer_in(buffer) - 1);
  }
  (next != nullptr ? next : find_next(name))(buffer, value);
}

}  // namespace

#pragma GCC visibility push(default)
extern "C" {
// NOLINTBEGIN(bugprone-reserved-identifier, readability-identifier-naming)
void siglongjmp(JumpBuffer buffer, int value) { jump(plain_jump, "siglongjmp", buffer, value); }
[[gnu::alias("siglongjmp")]] void longjmp(JumpBuffer buffer, int value);
[[gnu::alias("siglongjmp")]] void _longjmp(JumpBuffer buffer, int value);
void __longjmp_chk(JumpBuffer buffer, int value) {
  jump(checked_jump, "__longjmp_chk", buffer, value);
}
// NOLINTEND(bugprone-reserved-identifier, readability-identifier-naming)
}
#pragma GCC visibility pop

}  // namespace ringside::functions
