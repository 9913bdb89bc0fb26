#pragma once

#include <cstdint>
#include <stdexcept>
#include <string>

#include "abi/slots.h"

namespace ringside {

// Part of a recording cannot be read; the rest may still serve.
class DamagedData : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

// The recording is sound, but this release cannot read it.
class NewerFormat : public std::runtime_error {
 public:
  explicit NewerFormat(std::uint64_t version)
      : std::runtime_error("the recording has format version " + std::to_string(version) +
                           ", and this Ringside reads up to version " +
                           std::to_string(kFormatVersion) + ": use a newer Ringside") {}
};

}  // namespace ringside
