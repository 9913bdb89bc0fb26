// The tables of the ring (abi/ring.h) that are filled from Python, under its interpreter lock.
#pragma once

#include "base/types/python.h"

namespace ringside {

struct PythonSlots {
  static constexpr std::size_t kExceptions = 32;
  static constexpr std::size_t kPauses = 256;

  std::uint64_t exceptions_taken = 0;
  std::uint64_t pauses_taken = 0;
  // A slot is updated while its place raises again. A new place takes the one that is longest
  // quiet.
  std::array<RaisedException, kExceptions> exceptions;
  std::array<Pause, kPauses> pauses;
};

}  // namespace ringside
