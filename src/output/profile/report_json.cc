#include <fmt/core.h>

#include <nlohmann/json.hpp>

#include "diagnosis/phrases.h"
#include "output/profile/report.h"

namespace ringside {
namespace {

using Json = nlohmann::ordered_json;

Json or_null(const std::string& text) { return text.empty() ? Json() : Json(text); }

Json entry_as_json(const Summary& summary, const ProfileEntry& entry) {
  const Summary::Name& name = summary.name_of(entry);
  const Durations& visits = entry.visits;
  Json json = {{"name", name.label},
               {"count", visits.count},
               {"total", to_seconds(entry.total)},
               {"self", to_seconds(entry.self)},
               {"mean", visits.mean() / kSecond},
               {"minimum", to_seconds(visits.minimum)},
               {"maximum", to_seconds(visits.maximum)},
               {"deviation", visits.deviation() / kSecond}};
  if (name.category) {
    json.update({{"category", name_of(*name.category)}, {"unfinished", entry.unfinished}});
  }
  if (name.frame == nullptr) return json;
  const PlaceRow& place = name.frame->place;
  json.update({{"samples", entry.samples},
               {"language", name_of(place.language)},
               {"file", or_null(place.file)},
               {"line", place.file.empty() ? Json() : Json(place.line)},
               {"module", or_null(place.module)}});
  return json;
}

Json profile_as_json(const Summary& summary, const CallTree& tree) {
  const std::vector<ProfileEntry> entries = tree.in_order();
  Json json = {{"tree", Json::array()}, {"flat", Json::array()}};
  for (const ProfileEntry& entry : entries) {
    json["tree"].emplace_back(entry_as_json(summary, entry))["depth"] = entry.depth;
  }
  for (const ProfileEntry& entry : flatten(entries)) {
    json["flat"].push_back(entry_as_json(summary, entry));
  }
  return json;
}

Json samples_as_json(const Summary& summary, const Summary::Samples& samples) {
  Json json = {{"samples", samples.count}, {"whole", samples.whole}, {"rate", samples.rate()}};
  json.update(profile_as_json(summary, samples.tree));
  return json;
}

Json process_as_json(const TimelineProcess& process) {
  return {{"host", process.host},
          {"pid", process.pid},
          {"parent", process.parent != nullptr ? Json(process.parent->pid) : Json()},
          {"name", process.name},
          {"rank", process.rank ? Json(*process.rank) : Json()},
          {"started", to_seconds(process.started)},
          {"ended", process.ended ? Json(to_seconds(*process.ended)) : Json()},
          {"lost_events", process.lost_events},
          {"lost_samples", process.lost_samples},
          {"dropped_gpu_records", process.dropped_gpu_activities}};
}

Json measure_as_json(const Summary::Measure& measure) {
  const TimelineSeries& series = *measure.series;
  Json json = {{"name", series.name},
               {"host", series.host},
               {"pid", series.process != nullptr ? Json(series.process->pid) : Json()},
               {"tid", series.thread != nullptr ? Json(series.thread->tid) : Json()},
               {"unit", or_null(name_of(series.unit))}};
  if (series.device != nullptr) {
    json.update({{"device", series.device->bus_id}, {"ranks", series.device->ranks}});
  }
  json.update(series.is_total ? Json{{"total", measure.last - measure.first}}
                              : Json{{"last", measure.last},
                                     {"minimum", measure.minimum},
                                     {"maximum", measure.maximum}});
  return json;
}

Json communicator_as_json(const Communicator& communicator) {
  return {{"id", fmt::format("{:#x}", communicator.id)},
          {"name", or_null(communicator.name)},
          {"size", communicator.size}};
}

Json bandwidth_as_json(const Bandwidth& bandwidth) {
  return {{"communicator", communicator_as_json(*bandwidth.communicator)},
          {"function", name_of(bandwidth.function)},
          {"calls", bandwidth.calls},
          {"bytes", bandwidth.bytes},
          {"mean", bandwidth.seconds},
          {"algorithm_bandwidth", bandwidth.of_algorithm()},
          {"bus_bandwidth", bandwidth.of_bus()}};
}

Json traffic_as_json(const Job& job, const Traffic& traffic) {
  const Moved& moved = traffic.moved;
  const std::optional<int> peer_rank = world_rank(job, *traffic.communicator, moved.peer);
  return {{"rank", traffic.rank},
          {"communicator", communicator_as_json(*traffic.communicator)},
          {"peer", moved.peer != kAllPeers ? Json(moved.peer) : Json()},
          {"peer_rank", peer_rank ? Json(*peer_rank) : Json()},
          {"sent", moved.sent},
          {"received", moved.received}};
}

Json calls_as_json(const CallTotal& total) {
  return {{"communicator", communicator_as_json(*total.communicator)},
          {"function", name_of(total.function)},
          {"ranks", total.ranks},
          {"calls", total.calls},
          {"bytes", total.bytes},
          {"total", to_seconds(total.time)}};
}

Json gpu_as_json(const GpuTotals& totals) {
  Json json;
  for (const auto& [key, group] : {std::pair("kernels", GpuTotals::Group::kKernels),
                                   std::pair("copies", GpuTotals::Group::kCopies),
                                   std::pair("calls", GpuTotals::Group::kCalls),
                                   std::pair("allocations", GpuTotals::Group::kAllocations)}) {
    Json& entries = json[key] = Json::array();
    for (const GpuTotals::Entry* entry : totals.by_time(group)) {
      const Durations& times = entry->times;
      Json& added = entries.emplace_back(Json{{"name", entry->name}, {"count", times.count}});
      if (group == GpuTotals::Group::kCopies || group == GpuTotals::Group::kAllocations) {
        added["bytes"] = entry->bytes;
      }
      if (group == GpuTotals::Group::kAllocations) continue;
      added.update({{"total", to_seconds(times.total)},
                    {"mean", times.mean() / kSecond},
                    {"minimum", to_seconds(times.minimum)},
                    {"maximum", to_seconds(times.maximum)},
                    {"deviation", times.deviation() / kSecond}});
    }
  }
  return json;
}

}  // namespace

std::string report_as_json(const Report& report) {
  const Summary& summary = report.summary;
  const Timeline& timeline = report.timeline;
  Json json = {{"attempt", timeline.selection.attempt},
               {"attempts", timeline.selection.attempts},
               {"duration", to_seconds(report.duration())},
               {"notes", timeline.notes},
               {"processes", Json::array()},
               {"regions", profile_as_json(summary, summary.regions)},
               {"ranges", profile_as_json(summary, summary.ranges)},
               {"marks", summary.marks},
               {"stray_ends", summary.stray_ends},
               {"sample_rate",
                timeline.sample_period > 0 ? Json(1 / to_seconds(timeline.sample_period)) : Json()},
               {"sample_clock", report.sample_clock()},
               {"running", samples_as_json(summary, summary.running)},
               {"blocked", samples_as_json(summary, summary.blocked)},
               {"gpu", gpu_as_json(summary.gpu)},
               {"metrics", Json::array()},
               {"calls", Json::array()},
               {"bandwidth", Json::array()},
               {"traffic", Json::array()}};
  for (const TimelineProcess* process : summary.processes) {
    json["processes"].push_back(process_as_json(*process));
  }
  for (const auto& [id, measure] : summary.measures) {
    json["metrics"].push_back(measure_as_json(measure));
  }
  for (const CallTotal& total : report.calls) json["calls"].push_back(calls_as_json(total));
  for (const Bandwidth& bandwidth : report.bandwidths) {
    json["bandwidth"].push_back(bandwidth_as_json(bandwidth));
  }
  for (const Traffic& traffic : report.traffic) {
    json["traffic"].push_back(traffic_as_json(*timeline.selection.job, traffic));
  }
  return json.dump(2, ' ', true, Json::error_handler_t::replace) + "\n";
}

}  // namespace ringside
