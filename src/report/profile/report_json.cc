#include "report/profile/report_json.h"

#include "analysis/phrases.h"
#include "report/profile/report_causal.h"
#include "report/profile/report_runtimes.h"

namespace ringside {
namespace {

Json spread_as_json(const Durations& times) {
  return {{"mean", times.mean() / kSecond},
          {"minimum", to_seconds(times.minimum)},
          {"maximum", to_seconds(times.maximum)},
          {"deviation", times.deviation() / kSecond}};
}

Json entry_as_json(const Summary& summary, const ProfileEntry& entry) {
  const Summary::Name& name = summary.name_of(entry);
  Json json = {{"name", name.label},
               {"count", entry.count()},
               {"total", to_seconds(entry.total)},
               {"self", to_seconds(entry.self)}};
  json.update(spread_as_json(entry.visits));
  if (name.category) {
    json.update({{"category", name_of(*name.category)},
                 {"unfinished", entry.unfinished},
                 {"untimed", entry.untimed}});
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
  const auto as_json = [&](const ProfileEntry& entry) { return entry_as_json(summary, entry); };
  Json json = {{"tree", Json::array()}, {"flat", transformed(flatten(entries), as_json)}};
  for (const auto& entry : entries) {
    json["tree"].emplace_back(as_json(entry))["depth"] = entry.depth;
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
          {"rank", or_null(process.rank)},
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
  return {{"rank", traffic.rank},
          {"communicator", communicator_as_json(*traffic.communicator)},
          {"peer", moved.peer != kAllPeers ? Json(moved.peer) : Json()},
          {"peer_rank", or_null(world_rank(job, *traffic.communicator, moved.peer))},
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
      added["total"] = to_seconds(times.total);
      added.update(spread_as_json(times));
    }
  }
  for (const auto& [kernel, counters] : totals.counters()) {
    for (const auto& [name, counter] : *counters) {
      json["counters"].push_back({{"kernel", kernel},
                                  {"name", name},
                                  {"count", counter.launches},
                                  {"total", counter.total},
                                  {"mean", counter.mean()},
                                  {"minimum", counter.minimum},
                                  {"maximum", counter.maximum}});
    }
  }
  return json;
}

Json pace_as_json(const Report& report) {
  Json json = pace_summary_as_json(report);
  if (json.is_null()) return json;
  const Job& job = *report.verdict.job;
  Json& calls = json["calls"] = Json::array();
  for (const CallTimes& times : report.breakdown().calls) {
    if (times.calls == 0) continue;
    const Communicator& communicator = job.communicators[times.communicator];
    const auto count = static_cast<double>(times.calls);
    calls.push_back({{"communicator", communicator_as_json(communicator)},
                     {"function", name_of(times.function)},
                     {"calls", times.calls},
                     {"bytes", static_cast<double>(times.bytes) / count},
                     {"waiting", to_seconds(times.waiting) / count},
                     {"moving", to_seconds(times.moving) / count},
                     {"predicted", or_null(report.predict(communicator, times.function,
                                                          times.bytes / times.calls))}});
  }
  Json& ranks = json["ranks"] = Json::array();
  for (const RankTimes& times : report.breakdown().ranks) {
    const int number = job.ranks[ranks.size()].number;
    ranks.push_back({{"rank", number},
                     {"own", to_seconds(times.own)},
                     {"waiting", to_seconds(times.waiting)},
                     {"moving", to_seconds(times.moving)}});
  }
  return json;
}

Json finding_in_brief(const Finding* finding) {
  return {{"kind", name_of(finding->kind)},
          {"summary", finding->summary},
          {"gain", finding->slowness ? Json(finding->slowness->gain) : Json()}};
}

Json seconds_or_null(Nanoseconds time) { return time > 0 ? Json(to_seconds(time)) : Json(); }

}  // namespace

Json pace_summary_as_json(const Report& report) {
  const TimeBreakdown& breakdown = report.breakdown();
  const std::optional<TimeShares> shares = shares_of(breakdown.ranks);
  if (!shares) return {};
  const Nanoseconds origin = report.timeline.selection.origin;
  return {{"from", to_seconds(breakdown.from - origin)},
          {"to", to_seconds(breakdown.to - origin)},
          {"step", seconds_or_null(breakdown.step)},
          {"own", shares->own},
          {"waiting", shares->waiting},
          {"moving", shares->moving}};
}

Json cost_as_json(const RecordingCost& cost) {
  Json json = {{"bytes", cost.bytes},
               {"calls", cost.calls},
               {"bytes_per_call", cost.calls > 0 ? Json(cost.bytes_per_call()) : Json()},
               {"ring_bytes", cost.ring_bytes},
               {"agent_cpu", cost.agents > 0 ? Json(cost.agent_load) : Json()},
               {"agent_memory", cost.agents > 0 ? Json(cost.agent_memory) : Json()}};
  for (const RecordingCost::Loss& loss : cost.losses) json["lost"][loss.key] = loss.count;
  return json;
}

Json comparison_as_json(const RunComparison& comparison) {
  Json json = {{"recording", comparison.recording},
               {"summary", comparison.summary},
               {"step",
                {{"before", seconds_or_null(comparison.step_before)},
                 {"after", seconds_or_null(comparison.step_after)}}},
               {"changes", Json::array()},
               {"setup", Json::array()},
               {"new_findings", transformed(comparison.new_findings, finding_in_brief)},
               {"gone_findings", transformed(comparison.gone_findings, finding_in_brief)},
               {"notes", comparison.notes}};
  for (const TimeChange& change : comparison.changes) {
    json["changes"].push_back({{"kind", change.kind},
                               {"name", change.name},
                               {"before", or_null(change.before)},
                               {"after", or_null(change.after)},
                               {"per", change.per},
                               {"share", change.share}});
  }
  for (const SetupChange& change : comparison.setup) {
    json["setup"].push_back({{"name", change.name},
                             {"before", or_null(change.before)},
                             {"after", or_null(change.after)}});
  }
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
               {"calls", transformed(report.calls, calls_as_json)},
               {"bandwidth", transformed(report.bandwidths, bandwidth_as_json)},
               {"traffic", Json::array()}};
  for (const TimelineProcess* process : summary.processes) {
    json["processes"].push_back(process_as_json(*process));
  }
  for (const auto& [id, measure] : summary.measures) {
    json["metrics"].push_back(measure_as_json(measure));
  }
  for (const Traffic& traffic : report.traffic) {
    json["traffic"].push_back(traffic_as_json(*timeline.selection.job, traffic));
  }
  if (!summary.runtimes.is_empty()) json["runtimes"] = runtimes_as_json(summary.runtimes);
  if (Json causal = causal_as_json(report.causal); !causal.is_null()) json["causal"] = causal;
  json["findings"] = Json::array();
  for (const Finding& finding : report.verdict.diagnosis.findings) {
    json["findings"].emplace_back(finding_in_brief(&finding))["culprits"] =
        finding.culprit_numbers(*report.verdict.job);
  }
  json["cannot_tell"] = report.verdict.cannot_tell() ? Json(report.verdict.missing_data) : Json();
  json["pace"] = pace_as_json(report);
  json["cost"] = cost_as_json(report.timeline.cost);
  if (comparison) json["baseline"] = comparison_as_json(*comparison);
  return json_text(json) + "\n";
}

}  // namespace ringside
