#pragma once

#include <map>

#include "model/profile/selection.h"

namespace ringside {

struct TimelineDevice {
  std::string bus_id;
  // Those that have a communicator on it, in order.
  std::vector<int> ranks;
  // Several agents of a node may have measured it. This one's figures are shown.
  const Folder* measured_in = nullptr;
  // It has a chosen rank, or no rank at all.
  bool is_selected = false;
};

// The GPUs that agents have measured, matched to ranks by their bus ids.
class TimelineDevices {
 public:
  // Null unless this is the name of a GPU's series.
  const TimelineDevice* find(const Selection& selection, const Folder& folder,
                             std::string_view series_name);

 private:
  // By host and bus id.
  std::map<std::pair<std::string, std::string>, TimelineDevice> devices_;
};

}  // namespace ringside
