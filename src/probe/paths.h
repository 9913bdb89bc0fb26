#pragma once

#include <array>
#include <climits>
#include <cstdio>

namespace ringside::probe {

using PathBuffer = std::array<char, PATH_MAX>;

// "" if it does not fit, which every file operation then refuses.
template <class... Values>
PathBuffer make_path(const char* format, Values... values) {
  PathBuffer path{};
  const int size = std::snprintf(path.data(), path.size(), format, values...);
  return size >= 0 && static_cast<std::size_t>(size) < path.size() ? path : PathBuffer{};
}

}  // namespace ringside::probe
