// What a process's GPU is held up in, and the errors that it reports.
#pragma once

#include <array>
#include <cstdint>

namespace ringside {

// The oldest kernel that the GPU has not ended, for as long as that stays the same.
struct PendingKernel {
  enum class State : std::uint8_t {
    // No event follows it, so it is only among the last that were launched.
    kUnknown,
    // It, or one of its neighbours, has not ended.
    kUnfinished,
    kRunning,
  };

  // Counts the process's launches. 0 if there is no such kernel.
  std::uint64_t serial = 0;
  // How many other kernels lie between the same two events.
  std::uint32_t neighbours = 0;
  // 0 unless its own launch has a site.
  std::uint16_t site = 0;
  State state = State::kUnknown;
  std::uint8_t unused = 0;
  // Mangled in the ring, and readable in a recording.
  std::array<char, 1008> name{};

  bool operator==(const PendingKernel&) const = default;
};
static_assert(sizeof(PendingKernel) == 1024);

// The numbers are those of NVIDIA's catalogue of Xid errors. These three stop no work by
// themselves: the clean-up after a process is killed, a remapped row, and corrected memory errors.
constexpr bool is_harmless_xid(std::uint32_t xid) { return xid == 45 || xid == 63 || xid == 92; }

// "" for one that is rare.
constexpr const char* meaning_of_xid(std::uint32_t xid) {
  switch (xid) {
    case 13:
    case 43: return "a fault in a kernel";
    case 31: return "an illegal memory access";
    case 48:
    case 64:
    case 94:
    case 95:
    case 140: return "a memory error that ECC could not correct";
    case 74: return "an NVLink error";
    case 79: return "it has fallen off the bus";
    case 109: return "a context switch timed out";
    case 119:
    case 120: return "a fault in its firmware";
    default: return "";
  }
}

}  // namespace ringside
