// Gives each distinct value an id. Ids count from 1, in order of first use.
#pragma once

#include <deque>
#include <string>
#include <string_view>
#include <unordered_map>

#include "base/hash.h"

namespace ringside {

struct Interned {
  std::uint32_t id = 0;
  bool is_new = false;
};

class TextInterner {
 public:
  Interned intern(std::string_view text) {
    if (const auto known = ids_.find(text); known != ids_.end()) return {known->second, false};
    const std::string_view kept = texts_.emplace_back(text);
    return {ids_[kept] = static_cast<std::uint32_t>(texts_.size()), true};
  }

  const std::string& operator[](std::uint32_t id) const { return texts_[id - 1]; }
  std::size_t size() const { return texts_.size(); }

 private:
  std::deque<std::string> texts_;
  std::unordered_map<std::string_view, std::uint32_t> ids_;
};

class PairInterner {
 public:
  Interned intern(std::uint64_t first, std::uint64_t second) {
    const auto [entry, is_new] =
        ids_.try_emplace({first, second}, static_cast<std::uint32_t>(ids_.size() + 1));
    return {entry->second, is_new};
  }

  std::size_t size() const { return ids_.size(); }

 private:
  using Pair = std::pair<std::uint64_t, std::uint64_t>;
  struct Hash {
    std::size_t operator()(const Pair& pair) const noexcept {
      return hash_pair(pair.first, pair.second);
    }
  };

  std::unordered_map<Pair, std::uint32_t, Hash> ids_;
};

}  // namespace ringside
