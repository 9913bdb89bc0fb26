#pragma once

#include <utility>

#include "base/text.h"

namespace ringside {

// The first and last number of "4-7" or "5", or nothing.
inline std::optional<std::pair<int, int>> parse_interval(std::string_view text) {
  const std::size_t dash = text.find('-');
  const auto first = parse_integer<int>(trim(text.substr(0, dash)));
  const auto last =
      dash == std::string_view::npos ? first : parse_integer<int>(trim(text.substr(dash + 1)));
  if (!first || !last || *last < *first) return std::nullopt;
  return std::pair(*first, *last);
}

}  // namespace ringside
