#include "import/log/search.h"

#include <cstring>

namespace ringside::importer {

std::size_t PhraseSearch::hash_at(const char* bytes) {
  std::uint32_t word = 0;
  std::memcpy(&word, bytes, kProbe);
  return word * 0x9e3779b1U >> (32 - kHashBits);
}

PhraseSearch::PhraseSearch(std::span<const std::string_view> phrases)
    : phrases_(phrases), offsets_(std::size_t{1} << kHashBits) {
  for (const std::string_view phrase : phrases) {
    for (std::size_t offset = 0; offset < kStride; ++offset) {
      offsets_[hash_at(phrase.substr(offset, kProbe).data())] |= 1 << offset;
    }
  }
}

std::size_t PhraseSearch::find(std::string_view text) const {
  const std::uint8_t* table = offsets_.data();
  for (std::size_t place = kStride - 1; place + kProbe <= text.size(); place += kStride) {
    const unsigned offsets = table[hash_at(text.data() + place)];
    if (offsets == 0) [[likely]] {
      continue;
    }
    for (std::size_t offset = kStride; offset-- > 0;) {
      if ((offsets >> offset & 1) == 0) continue;
      const std::string_view rest = text.substr(place - offset);
      for (const std::string_view phrase : phrases_) {
        if (phrase[0] == rest[0] && rest.starts_with(phrase)) return place - offset;
      }
    }
  }
  return std::string_view::npos;
}

}  // namespace ringside::importer
