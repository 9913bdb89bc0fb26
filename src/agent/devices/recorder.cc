#include "agent/devices/recorder.h"

#include <fmt/format.h>

#include "base/machine.h"
#include "base/text.h"

namespace ringside::devices {
namespace {

// The driver does not say whose work has failed. A process that has died of it may be gone by now.
void note_xid(const Reading& reading, AgentLog& log) {
  constexpr Nanoseconds kLongestLead = 5 * kSecond;
  const auto is_on_gpu = [&](const CommunicatorRecord& each) {
    return text_of(each.bus_id) == text_of(reading.bus_id);
  };
  for (auto& [id, process] : log.processes) {
    StatusRecord& status = process.status;
    if (status.xid == 0 && (status.ended == 0 || reading.time - status.ended < kLongestLead) &&
        std::ranges::any_of(process.communicators, is_on_gpu)) {
      status.xid = reading.metrics.xid;
    }
  }
}

}  // namespace

Recorder::Recorder(const RunSettings& settings) {
  if (settings.probe.categories.has(Category::kDevices)) poller_.emplace(settings.metrics_period);
}

void Recorder::record(ProfileContext& context, const Reading& reading) {
  for (std::size_t index = 0; index < kDeviceSeries.size(); ++index) {
    std::optional<double> value = reading.metrics.values[index];
    if (!value) continue;
    const DeviceSeries& kind = kDeviceSeries[index];
    const std::string name =
        name_device_series(text_of(reading.bus_id), static_cast<DeviceMeasure>(index));
    Track& track = tracks_[name];
    if (kind.is_total) {
      // A reset of the GPU sets its counts back.
      track.sum += std::max(*value - track.count.value_or(*value), 0.0);
      track.count = std::exchange(value, track.sum);
    }
    track.series.record(
        context,
        {.unit = kind.unit, .is_total = static_cast<Flag>(kind.is_total), .time = reading.time},
        name, *value, reading.time);
  }
}

void Recorder::record_readings(ProfileContext& context, const Update& update, Nanoseconds now) {
  // Starting the driver for all of a node's GPUs can take seconds.
  constexpr Nanoseconds kShortestTimeout = 10 * kSecond;
  if (!poller_ || poller_->has_ended()) return;
  // A long gap between looks means that we were suspended, and the poller with us.
  silence_ += std::min(now - std::exchange(last_look_, now), kSecond);
  for (const Reading& reading : poller_->take()) {
    silence_ = 0;
    if (reading.problem[0] != '\0') {
      tell_user(text_of(reading.problem));
      update([&](AgentLog& log) { reading.add_problem_to(log.agent.device_problem); });
    }
    record(context, reading);
    if (reading.metrics.xid != 0) update([&](AgentLog& log) { note_xid(reading, log); });
  }
  const RunSettings& settings = context.settings;
  if (silence_ > settings.metrics_period + std::max(settings.stall_after, kShortestTimeout) &&
      !std::exchange(has_told_of_silence_, true)) {
    tell_user(fmt::format("the GPU driver has not answered for {}, so device metrics have a gap",
                          describe_duration(silence_)));
  }
}

}  // namespace ringside::devices
