#pragma once

#include <cstdint>

#include "base/clock.h"

namespace ringside {

// Shows on standard error how much of a recording has been read, if that takes over a second.
class Progress {
 public:
  void expect(std::uint64_t amount) { total_ = amount; }
  void add(std::uint64_t amount);
  void finish();

 private:
  std::uint64_t total_ = 0;
  std::uint64_t done_ = 0;
  Nanoseconds next_ = monotonic_now() + kSecond;
  bool line_is_open_ = false;
};

}  // namespace ringside
