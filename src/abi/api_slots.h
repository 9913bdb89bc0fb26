// The part of the ring (abi/ring.h) that holds what only a library's API shows.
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
  // Set last. Of a creation in a group or in the background: when that was seen to have ended.
  Nanoseconds returned = 0;
  // Of kCreate and kCollective: an id that all who must join it share, this one's number, and how
  // many they are. The size is 0 where that is not known.
  std::uint64_t meeting = 0;
  std::int32_t rank = 0;
  std::int32_t size = 0;
  // The library's own number; 0 is success.
  std::int32_t result = 0;
  std::int32_t thread = 0;
  // These two are an index plus one, or 0.
  std::uint16_t communicator = 0;
  std::uint16_t site = 0;
  ApiAction action = ApiAction::kCommunicate;
  // The call has returned, but the library is still at work.
  Flag in_background = 0;
  // Graphs with calls of the communicator still existed when it began. Closing waits for them.
  Flag has_graphs = 0;
  std::uint8_t unused = 0;
  std::array<char, 32> name{};
  // What the library says of its error.
  std::array<char, 296> message{};

  bool operator==(const ApiSlot&) const = default;
};
static_assert(sizeof(ApiSlot) == 384);

// One frame of a place where the program calls the library. It is never overwritten.
struct SiteSlot {
  // Its index plus one.
  std::uint64_t serial = 0;
  // Of native code: within the call instruction, as the module was linked.
  std::uint64_t address = 0;
  std::int32_t line = 0;
  std::uint16_t caller = 0;
  Language language = Language::kNative;
  std::uint8_t unused = 0;
  std::array<char, 64> function{};
  // Of the module, or of the Python file.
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
