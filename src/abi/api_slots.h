// The tables of the ring (abi/ring.h) that the API hooks fill: blocking calls and call sites.
#pragma once

#include <array>
#include <cstdint>

#include "base/clock.h"
#include "base/types/collectives.h"

namespace ringside {

// A blocking call of the library, or any call that failed.
struct ApiSlot {
  std::uint64_t serial = 0;
  Nanoseconds began = 0;
  // Stored last. For a grouped or nonblocking creation, when it was seen to have ended.
  Nanoseconds returned = 0;
  // For kCreate and kCollective: an id shared by all ranks that must make the call, this rank, and
  // the number of ranks (0 if unknown).
  std::uint64_t rendezvous = 0;
  std::int32_t rank = 0;
  std::int32_t size = 0;
  // The library's result; 0 is success.
  std::int32_t result = 0;
  std::int32_t thread = 0;
  // These two are an index plus one, or 0.
  std::uint16_t communicator = 0;
  std::uint16_t site = 0;
  ApiAction action = ApiAction::kCommunicate;
  // The call has returned, but the library is still at work.
  Flag in_background = 0;
  // Graphs with the communicator's calls existed when the call began. Destroy waits for them.
  Flag has_graphs = 0;
  std::uint8_t unused = 0;
  std::array<char, 32> name{};
  // The error; or, until a creation returns, the name of its process group.
  std::array<char, 296> message{};

  bool operator==(const ApiSlot&) const = default;
};
static_assert(sizeof(ApiSlot) == 384);

// One frame of a call site. The slot is never overwritten.
struct SiteSlot {
  // The slot's index plus one.
  std::uint64_t serial = 0;
  // For native code: a link-time address within the call instruction.
  std::uint64_t address = 0;
  std::int32_t line = 0;
  std::uint16_t caller = 0;
  Language language = Language::kNative;
  std::uint8_t unused = 0;
  std::array<char, 64> function{};
  std::array<char, 296> path{};
};
static_assert(sizeof(SiteSlot) == 384);

struct ApiSlots {
  static constexpr std::size_t kCalls = 256;
  static constexpr std::size_t kSites = 2048;

  std::uint64_t calls_begun = 0;
  // May exceed the table's size.
  std::uint64_t sites_taken = 0;
  std::array<ApiSlot, kCalls> calls;
  std::array<SiteSlot, kSites> sites;
};

}  // namespace ringside
