#pragma once

#include "agent/devices/poller.h"
#include "agent/profile/followed.h"
#include "storage/log.h"

namespace ringside::devices {

class Recorder {
 public:
  // Applies a change to the agent's tables.
  using Update = std::function<void(const std::function<void(AgentLog&)>&)>;

  explicit Recorder(const RunSettings& settings);

  // Never waits for the driver.
  void record_readings(ProfileContext& context, const Update& update, Nanoseconds now);

 private:
  struct Track {
    Series series;
    // For a running total: the device's last count, and the sum of its increases.
    std::optional<double> count;
    double sum = 0;
  };

  void record(ProfileContext& context, const Reading& reading);

  std::optional<Poller> poller_;
  std::map<std::string, Track> tracks_;
  Nanoseconds last_look_ = monotonic_now();
  Nanoseconds silence_ = 0;
  bool has_told_of_silence_ = false;
};

}  // namespace ringside::devices
