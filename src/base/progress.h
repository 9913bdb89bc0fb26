#pragma once

#include <cstdint>

#include "base/clock.h"

namespace ringside {

// Says on standard error how far long work has come. Short work says nothing.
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
