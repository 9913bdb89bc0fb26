// Sets of CPUs as Linux writes them: "0-7,16".
#pragma once

#include <bitset>
#include <string>

#include "base/text.h"

namespace ringside {

// The most CPUs that Linux can be built for.
using CpuSet = std::bitset<8192>;

inline CpuSet parse_cpu_list(std::string_view list) {
  CpuSet cpus;
  for (const std::string_view range : split(trim(list), ',')) {
    const std::size_t dash = range.find('-');
    const auto first = parse_integer<std::size_t>(range.substr(0, dash));
    const auto last =
        dash == std::string_view::npos ? first : parse_integer<std::size_t>(range.substr(dash + 1));
    if (!first || !last) continue;
    for (std::size_t cpu = *first; cpu <= *last && cpu < cpus.size(); ++cpu) cpus.set(cpu);
  }
  return cpus;
}

inline std::string describe_cpu_list(const CpuSet& cpus) {
  std::string list;
  for (std::size_t cpu = 0; cpu < cpus.size(); ++cpu) {
    if (!cpus[cpu]) continue;
    const std::size_t first = cpu;
    while (cpu + 1 < cpus.size() && cpus[cpu + 1]) ++cpu;
    list += (list.empty() ? "" : ",") + std::to_string(first);
    if (cpu > first) list += "-" + std::to_string(cpu);
  }
  return list;
}

}  // namespace ringside
