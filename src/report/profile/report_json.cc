#include "report/profile/report_json.h"

#include <fmt/format.h>

#include <nlohmann/json.hpp>

#include "analysis/phrases.h"

namespace ringside {
namespace {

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
  if (entry.first != kNever) json["first"] = to_seconds(entry.first);
  if (name.frame == nullptr) return json;
  const CodePlace& place = name.frame->place;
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

Json calls_as_json(const FunctionTotal& total) {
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

Json pace_as_json(const Report& report) {
  Json json = pace_summary_as_json(report);
  if (json.is_null()) return json;
  const Job& job = *report.verdict.job;
  Json& calls = json["calls"] = Json::array();
  for (const CallTimes& times : report.pace().calls) {
    if (times.calls == 0) continue;
    const Communicator& communicator = job.communicators[times.communicator];
    const auto count = static_cast<double>(times.calls);
    Json& call = calls.emplace_back();
    call["communicator"] = communicator_as_json(communicator);
    call["function"] = name_of(times.function);
    call["calls"] = times.calls;
    call["bytes"] = static_cast<double>(times.bytes) / count;
    call["waiting"] = to_seconds(times.waiting) / count;
    call["moving"] = to_seconds(times.moving) / count;
    call["predicted"] =
        optional_json(report.predict(communicator, times.function, times.bytes / times.calls));
  }
  Json& ranks = json["ranks"] = Json::array();
  for (const RankTimes& times : report.pace().ranks) {
    const int number = job.ranks[ranks.size()].number;
    ranks.push_back({{"rank", number},
                     {"own", to_seconds(times.own)},
                     {"waiting", to_seconds(times.waiting)},
                     {"moving", to_seconds(times.moving)}});
  }
  return json;
}

Json finding_in_brief(const Finding& finding) {
  Json json;
  json["kind"] = name_of(finding.kind);
  json["summary"] = finding.summary;
  json["gain"] = finding.slowness ? Json(finding.slowness->gain) : Json();
  return json;
}

Json seconds_or_null(Nanoseconds time) { return time > 0 ? Json(to_seconds(time)) : Json(); }

}  // namespace

Json pace_summary_as_json(const Report& report) {
  const Pace& pace = report.pace();
  const std::optional<TimeShares> shares = shares_of(pace.ranks);
  if (!shares) return {};
  const Nanoseconds origin = report.timeline.selection.origin;
  return {{"from", to_seconds(pace.from - origin)},
          {"to", to_seconds(pace.to - origin)},
          {"step", seconds_or_null(pace.step)},
          {"own", shares->own},
          {"waiting", shares->waiting},
          {"moving", shares->moving}};
}

Json cost_as_json(const RecordingCost& cost) {
  Json json;
  json["bytes"] = cost.bytes;
  json["calls"] = cost.calls;
  json["bytes_per_call"] = cost.calls > 0 ? Json(cost.bytes_per_call()) : Json();
  json["ring_bytes"] = cost.ring_bytes;
  json["agent_cpu"] = cost.agents > 0 ? Json(cost.agent_load) : Json();
  json["agent_memory"] = cost.agents > 0 ? Json(cost.agent_memory) : Json();
  for (const RecordingCost::Loss& loss : cost.losses) json["lost"][loss.key] = loss.count;
  return json;
}

Json comparison_as_json(const RunComparison& comparison) {
  Json json;
  json["recording"] = comparison.recording;
  json["summary"] = comparison.summary;
  json["step"]["before"] = seconds_or_null(comparison.step_before);
  json["step"]["after"] = seconds_or_null(comparison.step_after);
  for (const char* key : {"changes", "setup", "new_findings", "gone_findings"}) {
    json[key] = Json::array();
  }
  for (const TimeChange& change : comparison.changes) {
    json["changes"].push_back({{"kind", change.kind},
                               {"name", change.name},
                               {"before", optional_json(change.before)},
                               {"after", optional_json(change.after)},
                               {"per", change.per},
                               {"share", change.share}});
  }
  for (const SetupChange& change : comparison.setup) {
    json["setup"].push_back({{"name", change.name},
                             {"before", optional_json(change.before)},
                             {"after", optional_json(change.after)}});
  }
  for (const Finding* finding : comparison.new_findings) {
    json["new_findings"].push_back(finding_in_brief(*finding));
  }
  for (const Finding* finding : comparison.gone_findings) {
    json["gone_findings"].push_back(finding_in_brief(*finding));
  }
  json["notes"] = comparison.notes;
  return json;
}

std::string report_as_json(const Report& report, const std::optional<RunComparison>& comparison) {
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
  for (const FunctionTotal& total : report.calls) json["calls"].push_back(calls_as_json(total));
  for (const Bandwidth& bandwidth : report.bandwidths) {
    json["bandwidth"].push_back(bandwidth_as_json(bandwidth));
  }
  for (const Traffic& traffic : report.traffic) {
    json["traffic"].push_back(traffic_as_json(*timeline.selection.job, traffic));
  }
  json["findings"] = Json::array();
  for (const Finding& finding : report.verdict.diagnosis.findings) {
    json["findings"].emplace_back(finding_in_brief(finding))["culprits"] =
        finding.culprit_numbers(*report.verdict.job);
  }
  json["cannot_tell"] = report.verdict.cannot_tell() ? Json(report.verdict.missing_data) : Json();
  json["pace"] = pace_as_json(report);
  json["cost"] = cost_as_json(report.timeline.cost);
  if (comparison) json["baseline"] = comparison_as_json(*comparison);
  return json.dump(2, ' ', true, Json::error_handler_t::replace) + "\n";
}

}  // namespace ringside
