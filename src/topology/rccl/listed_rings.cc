#include "topology/rccl/listed_rings.h"

#include <fmt/format.h>

#include <algorithm>

#include "base/text.h"
#include "topology/search/graph_file.h"

namespace ringside::topology::rccl {
namespace {

struct Stops {
  std::vector<int> gpus;
  std::vector<int> ports;
};

Stops stops_in(std::string ring, const View& view) {
  std::ranges::replace_if(
      ring, [](char c) { return c != 'N' && (c < '0' || c > '9'); }, ' ');
  Stops stops;
  for (const std::string_view word : split(ring, ' ')) {
    const bool is_nic = word.starts_with('N');
    const int dev = parse_integer<int>(word.substr(is_nic ? 1 : 0)).value_or(-1);
    is_nic ? stops.ports.push_back(port_with_id(view, dev))
           : stops.gpus.push_back(gpu_with_id(view, dev));
  }
  return stops;
}

std::string fault_of(const Stops& stops, const View& view) {
  if (!has_each_gpu_once(stops.gpus, view)) {
    return fmt::format("does not list each of the node's {} GPUs once", view.size());
  }
  if (stops.ports.size() % 2 == 1) return "does not name its NICs in pairs";
  return std::ranges::count(stops.ports, -1) > 0 ? "names a NIC that the job does not have" : "";
}

}  // namespace

ListedRings parse_rings(std::string_view text, const View& view) {
  ListedRings rings;
  for (const std::string_view ring : split(text, '|')) {
    const Stops stops = stops_in(std::string(ring), view);
    if (const std::string fault = fault_of(stops, view); !fault.empty()) {
      rings.faults.push_back(fmt::format("\"{}\" {}", trim(ring), fault));
      continue;
    }
    const int index = rings.usable.size();
    if (index == view.rules().max_channels) break;
    Channel& channel = rings.usable.emplace_back();
    channel.gpus = stops.gpus;
    if (!view.uses_network()) continue;
    // Without NICs of its own, ring c enters by NIC c and leaves by the next.
    channel.entry = stops.ports.empty() ? index % view.ports.size() : stops.ports.front();
    channel.exit = stops.ports.empty() ? (index + 1) % view.ports.size() : stops.ports.back();
  }
  return rings;
}

}  // namespace ringside::topology::rccl
