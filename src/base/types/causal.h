// What causal experiments have measured.
#pragma once

#include <cstdint>
#include <string>

#include "base/clock.h"
#include "base/types/table.h"

namespace ringside {

// The progress point of an experiment that lasts as long as the job.
inline constexpr const char* kWholeRun = "the whole run";

// A function or a line, with what it calls outside the scope.
struct CausalPlace {
  std::uint32_t id = 0;
  std::string function;
  std::string file;
  // 0 for a function.
  std::int32_t line = 0;
  // In all experiments without a speedup, whichever place they were for.
  std::uint64_t baseline_samples = 0;

  std::uint64_t key() const { return id; }
  bool operator==(const CausalPlace&) const = default;
};

// One experiment, as seen at one progress point. Times are virtual: without the inserted pauses.
struct CausalResult {
  std::uint32_t serial = 0;
  std::uint32_t experiment = 0;
  std::uint32_t place = 0;
  std::uint32_t speedup_percent = 0;
  Nanoseconds duration = 0;
  // Of the place.
  std::uint64_t samples = 0;
  std::string point;
  // The visits after the first one that was seen, and the time from that to the last.
  std::uint64_t visits = 0;
  Nanoseconds span = 0;

  std::uint64_t key() const { return serial; }
  bool operator==(const CausalResult&) const = default;
};

// How far an agent's experiments have come, which tells why there are none.
struct CausalStatus {
  std::uint8_t is_on = 0;
  std::uint8_t has_places = 0;
  std::uint8_t has_progress = 0;

  static std::uint64_t key() { return 0; }
  bool operator==(const CausalStatus&) const = default;
};

struct CausalRun {
  CausalStatus status;
  Table<CausalPlace> places;
  Table<CausalResult> results;

  bool operator==(const CausalRun&) const = default;
};

}  // namespace ringside
