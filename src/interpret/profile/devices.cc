#include <algorithm>

#include "base/types/device_metrics.h"
#include "interpret/profile/replay.h"

namespace ringside {
namespace {

// The partitions of an AMD GPU differ in the function's number, and are measured as one.
std::string_view without_function(std::string_view bus_id) {
  return bus_id.substr(0, bus_id.rfind('.'));
}

}  // namespace

const TimelineDevice* find_device(const ProfileSources& sources, const Folder& folder,
                                  std::string_view series_name, Timeline& timeline) {
  const std::string bus_id(device_in(series_name));
  if (bus_id.empty()) return nullptr;
  const std::string& host = folder.log.agent.host;
  const auto [entry, is_new] = timeline.devices.try_emplace({host, bus_id});
  TimelineDevice& device = entry->second;
  if (!is_new) return &device;
  device.bus_id = bus_id;
  device.measured_in = folder.path;
  for (const ProfileSource& source : sources.readable) {
    if (source.folder->log.agent.host != host) continue;
    for (const Rank* rank : source.ranks) {
      if (without_function(rank->bus_id) == without_function(bus_id)) {
        device.ranks.push_back(rank->number);
      }
    }
  }
  std::ranges::sort(device.ranks);
  device.is_selected = device.ranks.empty() || std::ranges::any_of(device.ranks, [&](int rank) {
                         return timeline.selection.has_rank(rank);
                       });
  return &device;
}

}  // namespace ringside
