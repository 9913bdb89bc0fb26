#pragma once

#include <cstdint>

namespace ringside {

// SplitMix64's finalizer (Steele, Lea and Flood, 2014). Recordings store its results: never change
// it.
constexpr std::uint64_t scramble(std::uint64_t value) {
  value = (value ^ (value >> 30)) * 0xbf58476d1ce4e5b9;
  value = (value ^ (value >> 27)) * 0x94d049bb133111eb;
  return value ^ (value >> 31);
}

constexpr std::uint64_t hash_pair(std::uint64_t first, std::uint64_t second) {
  return scramble(first * 0x9e3779b97f4a7c15 + second + 1);
}

}  // namespace ringside
