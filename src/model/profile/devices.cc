#include "model/profile/devices.h"

#include <algorithm>

#include "format/device_metrics.h"

namespace ringside {
namespace {

// The partitions of an AMD GPU differ in the function's number, and are measured as one.
std::string_view without_function(std::string_view bus_id) {
  return bus_id.substr(0, bus_id.rfind('.'));
}

}  // namespace

const TimelineDevice* TimelineDevices::find(const Selection& selection, const Folder& folder,
                                            std::string_view series_name) {
  const std::string bus_id(device_in(series_name));
  if (bus_id.empty()) return nullptr;
  const std::string& host = folder.log.agent.host;
  const auto [entry, is_new] = devices_.try_emplace({host, bus_id});
  TimelineDevice& device = entry->second;
  if (!is_new) return &device;
  device.bus_id = bus_id;
  device.measured_in = &folder;
  for (const Selection::Source& source : selection.sources) {
    if (source.folder->log.agent.host != host) continue;
    for (const Rank* rank : source.ranks) {
      if (without_function(rank->bus_id) == without_function(bus_id)) {
        device.ranks.push_back(rank->number);
      }
    }
  }
  std::ranges::sort(device.ranks);
  device.is_selected = device.ranks.empty() || std::ranges::any_of(device.ranks, [&](int rank) {
                         return selection.has_rank(rank);
                       });
  return &device;
}

}  // namespace ringside
