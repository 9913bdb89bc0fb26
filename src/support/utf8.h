// For the probe, which can use neither the locale nor a library for this.
#pragma once

#include <cstddef>
#include <cstdint>

namespace ringside {

// Writes up to four bytes, and returns how many.
inline std::size_t encode_utf8(std::uint32_t letter, char* out) {
  const int trailing = letter < 0x80 ? 0 : letter < 0x800 ? 1 : letter < 0x10000 ? 2 : 3;
  *out++ = static_cast<char>((trailing > 0 ? 0xff80 >> trailing : 0) | letter >> 6 * trailing);
  for (int left = trailing; left-- > 0;) {
    *out++ = static_cast<char>(0x80 | (letter >> 6 * left & 0x3f));
  }
  return trailing + 1;
}

}  // namespace ringside
