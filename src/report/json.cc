#include "report/json.h"

#include <sys/wait.h>

#include "analysis/phrases.h"
#include "analysis/setup/setup.h"
#include "base/machine.h"
#include "base/text.h"
#include "model/exceptions.h"
#include "model/stacks.h"
#include "report/featured_ranks.h"
#include "report/gpu_text.h"
#include "report/json_values.h"

namespace ringside {
namespace {

// Stacks are large, and those of a thousand culprits are alike.
constexpr std::size_t kMostStacks = 16;

Json describe_frame(const auto& frame, const char* address_key, std::uint64_t address) {
  Json json = {{"function", or_null(frame.function)},
               {"language", frame.language == Language::kPython ? "python" : "native"}};
  if (!frame.file.empty()) json.update({{"file", frame.file}, {"line", frame.line}});
  if (!frame.module.empty()) json.update({{"module", frame.module}, {address_key, address}});
  return json;
}

Json describe_site(const Site& site) {
  return transformed(site.frames(), [](const SiteFrame* frame) {
    return describe_frame(*frame, "address", frame->address);
  });
}

Json describe_call(const Job& job, const CallReference& call) {
  const Communicator& communicator = job.communicators[call.communicator];
  const Signature& arguments = call.arguments;
  Json json = {{"communicator",
                communicator.is_placeholder() ? Json() : communicator_as_json(communicator)}};
  if (call.sequence != 0) json["number"] = call.sequence;
  if (arguments.function == Function::kUnknown) return json;
  json["function"] = name_of(arguments.function);
  json["count"] = arguments.count;
  json["datatype"] = name_of(arguments.datatype);
  json["bytes"] = arguments.count * size_of(arguments.datatype);
  if (has_root(arguments.function) && arguments.root >= 0) json["root"] = arguments.root;
  if (arguments.reduction != Reduction::kUnknown) json["reduction"] = name_of(arguments.reduction);
  if (const auto peer = call.peer ? world_rank(job, communicator, *call.peer) : std::nullopt) {
    json["peer"] = *peer;
  }
  if (call.tag) json["tag"] = *call.tag;
  if (call.site.id != 0) json["site"] = describe_site(call.site);
  return json;
}

void add_stacks(const Rank& rank, Json& json) {
  const Process& process = *rank.process;
  const auto add_thread = [&](std::int32_t thread, Json& target) {
    target["stack"] = transformed(stack_of(process, thread), [](const StackFrame* frame) {
      return describe_frame(*frame, "offset", frame->offset);
    });
    const ThreadRecord* record = process.threads.find(static_cast<std::uint32_t>(thread));
    if (record != nullptr && !record->blocked_in.empty()) {
      target["blocked"] = valid_utf8(record->blocked_in);
    }
  };
  add_thread(representative_thread(rank), json);
  for (const ThreadRecord* each : threads_awaited_by(process, representative_thread(rank))) {
    Json awaited = {{"role", each->role},
                    {"pid", each->pid != 0 ? each->pid : process.pid},
                    {"tid", each->thread},
                    {"waiter", each->waiter}};
    add_thread(each->thread, awaited);
    json["waits_for"].push_back(std::move(awaited));
  }
  for (const std::int32_t thread : find_lock_cycle(process)) {
    add_thread(thread, json["lock_cycle"].emplace_back(Json{{"tid", thread}}));
  }
  if (!process.snapshot.step_name.empty()) {
    json["step"] = {{"variable", process.snapshot.step_name}, {"value", process.snapshot.step}};
  }
  Json threads = Json::array();
  const StackFrame* previous = nullptr;
  for (const StackFrame& frame : process.frames) {
    const ThreadRecord* record = process.threads.find(static_cast<std::uint32_t>(frame.thread));
    if (record != nullptr && record->pid != 0) continue;
    if (previous == nullptr || previous->thread != frame.thread ||
        previous->language != frame.language) {
      threads.push_back(
          {{"tid", frame.thread}, {"name", frame.thread_name}, {"frames", Json::array()}});
    }
    threads.back()["frames"].push_back(describe_frame(frame, "offset", frame.offset));
    previous = &frame;
  }
  json["threads"] = std::move(threads);
  if (!process.snapshot.problem.empty()) json["stack_problem"] = process.snapshot.problem;
}

void add_end(Nanoseconds ended, int status, Json& json) {
  json["ended"] = ended != 0 ? Json(to_seconds(ended)) : Json();
  if (ended == 0 || status < 0) return;
  if (WIFSIGNALED(status)) {
    json["signal"] = WTERMSIG(status);
  } else {
    json["exit_status"] = WEXITSTATUS(status);
  }
}

Json describe_rank(const Job& job, const Rank& rank) {
  const Process& process = *rank.process;
  Json json = {{"rank", rank.number},
               {"host", process.host},
               {"pid", process.pid},
               {"bus_id", or_null(rank.bus_id)},
               {"running", process.running}};
  add_end(process.ended, process.wait_status, json);
  if (const BlockingCall* error = process.last_error()) {
    json["error"] = {{"function", error->name},
                     {"result", error->result},
                     {"message", valid_utf8(error->message)},
                     {"time", to_seconds(error->returned)},
                     {"site", describe_site({&process, error->site})}};
  }
  if (process.out_of_memory) json["out_of_memory"] = true;
  if (process.xid != 0) json["xid"] = process.xid;
  if (const RaisedException* exception = telling_exception(job, rank)) {
    const auto text = [](const auto& field) { return valid_utf8(std::string(text_of(field))); };
    json["exception"] = {
        {"type", text(exception->type)},         {"message", text(exception->message)},
        {"caught", exception->is_uncaught == 0}, {"count", exception->count},
        {"time", to_seconds(exception->last)},   {"function", text(exception->function)},
        {"file", text(exception->file)},         {"line", exception->line}};
  }
  if (!rank.operations.empty()) {
    json["last_call"] = describe_call(job, refer_to(rank.operations.back()));
  }
  return json;
}

Json describe_slow_evidence(const Job& job, const Slowness& slowness) {
  Json json = {{"gain", slowness.gain},
               {"gain_is_bound", slowness.is_bound},
               {"gain_follows_others", slowness.follows_others},
               {"lost_seconds", to_seconds(slowness.saved)},
               {"began", slowness.began_later ? Json(to_seconds(slowness.since)) : Json()},
               {"ended", slowness.is_over ? Json(to_seconds(slowness.until)) : Json()}};
  for (const SlowLink& link : slowness.links) {
    json["links"].push_back({{"sender", job.ranks[link.sender].number},
                             {"receiver", job.ranks[link.receiver].number},
                             {"channels", link.channels},
                             {"bytes_per_second", link.rate},
                             {"usual_bytes_per_second", link.usual_rate}});
  }
  for (const PauseCost& cost : slowness.pauses) {
    json["pauses"].push_back({{"cause", name_of(cost.cause)},
                              {"lost_seconds", to_seconds(cost.lost)},
                              {"count", cost.count},
                              {"typical_seconds", to_seconds(cost.typical)}});
  }
  if (slowness.periods == 0) return json;
  json.update({{"delay_seconds", to_seconds(slowness.delay)},
               {"period_seconds", to_seconds(slowness.period)},
               {"periods", slowness.periods},
               {"late_periods", slowness.late_periods},
               {"latest", job.ranks[slowness.latest].number},
               {"compared_with", job.numbers_of(slowness.peers)},
               {"differences", Json::array()}});
  for (const ProfileDifference& difference : slowness.differences) {
    json["differences"].push_back({{"kind", difference.kind},
                                   {"what", difference.what},
                                   {"own", difference.own},
                                   {"usual", difference.usual},
                                   {"frames", difference.frames}});
  }
  return json;
}

Json describe_evidence(const Job& job, const Finding& finding) {
  Json evidence = {{"rule", finding.rule->id},
                   {"basis", finding.basis},
                   {"stalled_seconds", to_seconds(finding.stalled_for)}};
  if (!finding.doubt.empty()) evidence["doubt"] = finding.doubt;
  if (finding.slowness) evidence["slowness"] = describe_slow_evidence(job, *finding.slowness);
  if (finding.call) evidence["call"] = describe_call(job, *finding.call);
  for (const Side& side : finding.sides) {
    evidence["sides"].push_back({{"ranks", job.numbers_of(side.ranks)},
                                 {"call", side.call ? describe_call(job, *side.call) : Json()}});
  }
  for (const StalledLink& link : finding.links) {
    evidence["links"].push_back({{"sender", job.ranks[link.sender].number},
                                 {"receiver", job.ranks[link.receiver].number},
                                 {"channel", link.send->channel},
                                 {"steps", link.send->steps},
                                 {"ready", link.send->counters.filled},
                                 {"transmitted", link.send->counters.transmitted},
                                 {"received", link.receive->counters.filled}});
  }
  std::vector<RankIndex> ranks = finding.culprits;
  for (const RankIndex rank : featured_ranks(job, finding)) {
    if (!std::ranges::binary_search(finding.culprits, rank)) {
      ranks.push_back(rank);
    }
  }
  Json& described = evidence["ranks"] = Json::array();
  for (const RankIndex index : ranks) {
    const Rank& rank = job.ranks[index];
    described.push_back(describe_rank(job, rank));
    if (const PendingKernel* kernel = telling_kernel(finding, rank)) {
      described.back()["kernel"] = {
          {"name", valid_utf8(std::string(text_of(kernel->name)))},
          {"state", entry_for(std::array{"unknown", "unfinished", "running"}, kernel->state)},
          {"neighbours", kernel->neighbours},
          {"site", describe_site({rank.process, kernel->site})}};
    }
    if (described.size() <= kMostStacks && has_stacks_for(rank, finding)) {
      add_stacks(rank, described.back());
    }
  }
  return evidence;
}

Json describe_node(const JobSetup& setup, const JobNode& node) {
  Json json = {{"host", node.host}, {"ranks", setup.job().numbers_of(node.ranks)}};
  if (node.survey != nullptr && !node.survey->facts.topology_file.empty()) {
    json["topology_file"] = node.survey->facts.topology_file;
  }
  json.update(node.kind < 0 ? Json{{"problem", node.problem}} : Json{{"kind", node.kind}});
  return json;
}

Json describe_node_kind(const NodeKind& kind) {
  Json json = {{"gpus", Json::array()}, {"nics", Json::array()}};
  for (const topology::Part* part : gpus_of(kind.machine)) {
    json["gpus"].push_back({{"bus_id", topology::describe_bus_id(part->bus)},
                            {"architecture", architecture_of(*part->gpu)}});
  }
  for (const topology::Part* part : parts_of(kind.machine)) {
    for (const topology::Port& port : part->ports) {
      json["nics"].push_back({{"name", port.name}, {"bandwidth", port.bandwidth()}});
    }
  }
  return json;
}

void add_rank_setup(const Process& process, const JobNode& node, Json& json) {
  json["network"] = name_of(network_of(process, node.survey));
  json["cpus"] = or_null(process.setup.cpus);
  Json& settings = json["library_settings"] = Json::object();
  for (const LibrarySetting& setting : library_settings_of(process)) {
    settings[std::string(setting.name)] = {
        {"value", setting.value}, {"source", setting.file.empty() ? "variable" : setting.file}};
  }
}

void add_ranks_and_nodes(const Job& job, Json& json) {
  const JobSetup setup(job);
  for (RankIndex index = 0; index < std::ssize(job.ranks); ++index) {
    const Rank& rank = job.ranks[index];
    const Process& process = *rank.process;
    Json& described = json["ranks"].emplace_back(describe_rank(job, rank));
    described["library"] = {
        {"name", entry_for(std::array{"unknown", "NCCL", "RCCL", "MPI"}, process.vendor)},
        {"version", process.library_version},
        {"profiler_abi", process.plugin_interface}};
    described["settings"] = Json::object();
    for (const std::string_view entry : split(process.environment, '\0')) {
      const std::size_t equals = std::min(entry.find('='), entry.size() - 1);
      described["settings"][std::string(entry.substr(0, equals))] = entry.substr(equals + 1);
    }
    if (process.snapshot.taken != 0) add_stacks(rank, described);
    if (const JobNode* node = setup.node_of(index)) add_rank_setup(process, *node, described);
  }
  json["nodes"] = transformed(setup.nodes(), std::bind_front(describe_node, std::cref(setup)));
  json["node_kinds"] = transformed(setup.kinds(), describe_node_kind);
}

void add_processes(const Verdict& verdict, std::span<const OtherProcess> processes, Json& json) {
  json["ranks"] = Json::array();
  json["processes"] = Json::array();
  if (verdict.job != nullptr) add_ranks_and_nodes(*verdict.job, json);
  for (const OtherProcess& process : processes) {
    Json described = {{"host", process.host},
                      {"pid", process.pid},
                      {"parent", process.parent},
                      {"name", valid_utf8(process.name)}};
    add_end(process.ended, process.wait_status, described);
    json["processes"].push_back(std::move(described));
  }
}

}  // namespace

std::string verdict_as_json(const Verdict& verdict, const std::vector<OtherProcess>* processes) {
  Json json = {
      {"findings", Json::array()}, {"advice", Json::array()}, {"notes", verdict.diagnosis.notes}};
  for (const Advice& advice : verdict.diagnosis.advice) {
    json["advice"].push_back({{"kind", advice.kind},
                              {"summary", advice.summary},
                              {"ranks", verdict.job->numbers_of(advice.ranks)}});
  }
  json["cannot_tell"] = verdict.cannot_tell() ? Json(verdict.missing_data) : Json();
  json["attempt"] = verdict.attempt;
  json["attempts"] = verdict.attempts;
  if (const Job* job = verdict.job) {
    for (const Finding& finding : verdict.diagnosis.findings) {
      json["findings"].push_back({{"kind", name_of(finding.kind)},
                                  {"culprits", finding.culprit_numbers(*job)},
                                  {"waiting", job->numbers_of(finding.waiting)},
                                  {"confidence", finding.confidence()},
                                  {"summary", finding.summary},
                                  {"next", finding.next},
                                  {"evidence", describe_evidence(*job, finding)}});
    }
  }
  json["running"] = verdict.job != nullptr && verdict.job->running;
  json["world_size"] = verdict.job != nullptr ? verdict.job->world_size : 0;
  json["missing_ranks"] = verdict.job != nullptr ? verdict.job->missing_ranks : std::vector<int>();
  if (processes != nullptr) add_processes(verdict, *processes, json);
  return json_text(json) + "\n";
}

}  // namespace ringside
