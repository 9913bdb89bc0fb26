// The lists of NCCL_IB_HCA and NCCL_SOCKET_IFNAME.
#pragma once

#include <algorithm>

#include "base/text.h"

namespace ringside::topology {

// "mlx5_0:1,mlx5_2" accepts names with those prefixes. A leading "=" asks for exact names, and a
// leading "^" inverts the list. A socket interface has no port number.
inline bool passes_filter(std::string_view filter, std::string_view name, int port = -1) {
  const auto take = [&](char mark) {
    const bool is_there = filter.starts_with(mark);
    filter.remove_prefix(is_there ? 1 : 0);
    return is_there;
  };
  const bool is_negated = take('^');
  const bool is_exact = take('=');
  const auto matches = [&](std::string_view entry) {
    const std::string_view start = entry.substr(0, entry.find(':'));
    entry.remove_prefix(std::min(start.size() + 1, entry.size()));
    const int wanted = parse_integer<int>(entry.substr(0, entry.find(':'))).value_or(-1);
    return (is_exact ? name == start : name.starts_with(start)) &&
           (port < 0 || wanted < 0 || port == wanted);
  };
  const std::vector<std::string_view> entries = split(filter, ',');
  return (entries.empty() || std::ranges::any_of(entries, matches)) != is_negated;
}

}  // namespace ringside::topology
