#pragma once

#include <bit>
#include <cstdint>

#include "abi/ring.h"

namespace ringside::probe {

// What the library gets in place of a pointer. It may come back late, twice, or from another
// process, so it is a number that can be checked: a kind, the tag of the process that made it, and
// a payload. The null handle tells the library not to report on an event again.
class Handle {
 public:
  enum class Kind : std::uint8_t {
    kNull,
    kCommunicator,  // Its index plus one in the low 16 bits; the rest is NextPlugin's.
    kGroup,         // Its number.
    kCall,          // Its serial.
    kPendingCall,   // The serial of a call that gets its position at launch.
    kCapturedCall,  // Its data type, which a graph's replays have lost.
    kKernel,        // The call's serial.
    kProxy,         // Its serial.
    kProxyStep,     // The low bits of the operation's serial and of the step's number.
    kUnkeptProxy,   // The call's serial, for an operation that got no slot.
    kUnkeptStep,    // The same, for its steps.
    kLaunch,        // A Launch, of a call that the hooks have recorded in a slot that is not known.
    kShared,        // NextPlugin's serial for a pair of handles, ours and the next plugin's.
  };

  static constexpr int kPayloadBits = 40;

  Handle() = default;
  explicit Handle(const void* pointer) : bits_(reinterpret_cast<std::uintptr_t>(pointer)) {}
  Handle(Kind kind, std::uint32_t tag, std::uint64_t payload)
      : bits_(static_cast<std::uint64_t>(kind) << (kPayloadBits + kTagBits) |
              std::uint64_t{tag} << kPayloadBits | (payload & kPayloadMask)) {}

  void* pointer() const { return reinterpret_cast<void*>(bits_); }
  Kind kind() const { return static_cast<Kind>(bits_ >> (kPayloadBits + kTagBits)); }
  std::uint32_t tag() const { return (bits_ >> kPayloadBits) & ((1U << kTagBits) - 1); }
  std::uint64_t payload() const { return bits_ & kPayloadMask; }
  bool is(Kind its_kind, std::uint32_t its_tag) const {
    return (static_cast<std::uint32_t>(bits_ >> kPayloadBits) ^ its_tag) ==
           static_cast<std::uint32_t>(its_kind) << kTagBits;
  }
  explicit operator bool() const { return bits_ != 0; }

  // Of a kCommunicator. Out of range if the communicator is not recorded.
  std::uint16_t communicator_index() const { return static_cast<std::uint16_t>(bits_ - 1); }

 private:
  static constexpr std::uint64_t kPayloadMask = (std::uint64_t{1} << kPayloadBits) - 1;

  std::uint64_t bits_ = 0;
};

// What proxy operations need to know of their call, in a handle's payload.
struct Launch {
  Function function = Function::kUnknown;
  Algorithm algorithm = Algorithm::kUnknown;
  Protocol protocol = Protocol::kUnknown;
  // Only its 24 highest bits are kept.
  std::uint64_t bytes = 0;

  constexpr std::uint64_t pack() const {
    const std::uint64_t shift = std::bit_width(bytes >> 24);
    return static_cast<std::uint64_t>(function) << 35 |
           static_cast<std::uint64_t>(algorithm) << 32 |
           static_cast<std::uint64_t>(protocol) << 30 | shift << 24 | bytes >> shift;
  }
  static constexpr Launch unpack(std::uint64_t bits) {
    return {static_cast<Function>(bits >> 35), static_cast<Algorithm>(bits >> 32 & 7),
            static_cast<Protocol>(bits >> 30 & 3), (bits & 0xffffff) << (bits >> 24 & 63)};
  }
};

}  // namespace ringside::probe
