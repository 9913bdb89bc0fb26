// What is changed in a function to trace it. The probe uses this, so it needs only the C runtime.
#pragma once

#include <array>
#include <cstdint>

namespace ringside {

inline constexpr const char* kFunctionTracerName = "libringside-functions.so";
// The function of it that each library calls as it starts.
inline constexpr const char* kPatchingFunction = "__gmon_start__";

// A jump takes the place of the function's first instructions. They move to a trampoline, which
// records the call, runs them, and jumps back.
struct Patch {
  static constexpr std::size_t kJumpSize = 5;
  static constexpr std::size_t kLongestCode = 38;
  // `code` may read the address of the first instruction that has not moved from here.
  static constexpr std::size_t kOffsetOfResumption = kLongestCode;
  // In an origin: one more word has been pushed than there.
  static constexpr std::uint8_t kHasPushed = 0x80;

  // As linked.
  std::uint64_t address = 0;
  // Where its name begins among those of its plan.
  std::uint32_t name = 0;
  std::uint8_t moved_size = 0;
  std::array<std::uint8_t, 20> original{};
  // It is written as if it were to lie at `address`.
  std::array<std::uint8_t, kLongestCode> code{};
  // For each instruction in `code`, by its offset: the offset of its original.
  std::array<std::uint8_t, kLongestCode> origins{};
  // The offsets in `code` of 32-bit distances to the module. A 0 ends them.
  std::array<std::uint8_t, 7> distances{};
};

enum class PatchResult : std::uint8_t { kDone, kCodeDiffers, kNoMemory, kForbidden, kTooMany };

}  // namespace ringside
