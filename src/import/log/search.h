#pragma once

#include <cstdint>
#include <span>
#include <string_view>
#include <vector>

namespace ringside::importer {

// Finds the few lines that matter among gigabytes, by any of several phrases. It looks at four
// bytes in every five, which each phrase must therefore cover.
class PhraseSearch {
 public:
  static constexpr std::size_t kShortestPhrase = 8;

  explicit PhraseSearch(std::span<const std::string_view> phrases);

  // Where the first one begins, or npos.
  std::size_t find(std::string_view text) const;

 private:
  static constexpr std::size_t kProbe = 4;
  static constexpr std::size_t kStride = kShortestPhrase - kProbe + 1;
  static constexpr int kHashBits = 15;

  static std::size_t hash_at(const char* bytes);

  std::span<const std::string_view> phrases_;
  // By hash: a bit for each offset at which a phrase has those bytes.
  std::vector<std::uint8_t> offsets_;
};

}  // namespace ringside::importer
