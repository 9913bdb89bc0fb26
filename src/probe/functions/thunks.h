// The way from a patched function to the host probe and back, on x86-64.
//
// A traced function returns to a stub, which records that and goes on to the real return address.
// Each return address has a stub of its own for ever, and the stubs' unwind table says where it is
// kept. So the job's control flow depends on nothing that a thread has recorded, and exceptions,
// longjmp, fibers, fork and debuggers need no help.
#pragma once

#include <array>
#include <cstddef>

#include "base/types/patch.h"
#include "probe/traced_calls.h"

namespace ringside::functions {

struct alignas(64) Trampoline {
  // A call of ringside_enter, and a jump to where that says.
  std::array<std::uint8_t, 6> call;
  std::array<std::uint8_t, 4> jump;
  std::array<std::uint8_t, Patch::kLongestCode> code;
  std::uintptr_t resumption;
  std::uint32_t name;
};
static_assert(offsetof(Trampoline, resumption) ==
              offsetof(Trampoline, code) + Patch::kOffsetOfResumption);

// ringside_enter leaves the jump's target so far below the stack pointer.
inline constexpr int kTargetBelowStack = 24;

// Set before anything is patched.
extern probe::CallRecorder recorder;  // NOLINT(bugprone-dynamic-static-initializers): it is zeroed.

// A stub takes no room on the stack, which each unwinder must be told in its own way.
enum class Unwinder : std::uint8_t {
  // It tells frames apart by their canonical frame address, so a stub's is shifted.
  kGcc,
  // It tells them apart by their stack pointer, so a stub cannot have a personality routine. These
  // stubs serve GCC's too.
  kLlvm,
  // The libunwind of nongnu.org takes the canonical frame address for the stack pointer.
  kNongnu,
};
// That of the stubs which are handed out from now on.
extern Unwinder unwinder;  // NOLINT(bugprone-dynamic-static-initializers): it is constant.

extern "C" void ringside_enter();

// False without XSAVE, and with a shadow stack, which a moved call would upset.
bool can_patch();

bool is_in_stubs(std::uintptr_t address);
// These are for a SampleRestorer.
void restore_registers_in_stub(buffer::Sample& sample);
void restore_return_addresses(std::span<std::uint64_t> words);

}  // namespace ringside::functions
