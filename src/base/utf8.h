// UTF-8 for the probe, which can use neither the locale nor a library.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string_view>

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

// Drops a last character that has been truncated.
inline std::string_view without_cut_character(std::string_view text) {
  for (std::size_t present = 1; present < 4 && present <= text.size(); ++present) {
    const auto byte = static_cast<unsigned char>(text[text.size() - present]);
    if ((byte & 0xc0) == 0x80) continue;
    const std::size_t needed = byte < 0xc2 || byte > 0xf4 ? 1
                               : byte < 0xe0              ? 2
                               : byte < 0xf0              ? 3
                                                          : 4;
    if (present < needed) text.remove_suffix(present);
    break;
  }
  return text;
}

}  // namespace ringside
