#include "import/profiler_trace.h"

#include <unordered_map>

#include "base/text.h"
#include "import/document.h"
#include "import/scan.h"

namespace ringside::importer {
namespace {

constexpr std::size_t kMostTracedEvents = std::size_t{1} << 22;

class TraceReader {
 public:
  void read_event(Value event) {
    const std::string_view category = event["cat"].text();
    const std::string_view name = event["name"].text();
    if (category == "kernel" && (name.starts_with("nccl") || name.starts_with("rccl"))) {
      add_kernel(event, name);
    } else if (category == "user_annotation" && name.starts_with("gloo:")) {
      // Nothing says which group it is on.
      add(event, {.key = "Gloo", .library = &kGloo, .is_world = true}, function_named(name))
          .on_host = true;
    } else if ((category == "cuda_runtime" || category == "cuda_driver") && has(name, "Launch") &&
               launches_.size() < kMostTracedEvents) {
      launches_[event["args"]["correlation"].integer()] = time_of(event);
    }
  }

  // Times are relative to `base`.
  RankData finish(Nanoseconds base) && {
    for (Operation& call : data_.calls) {
      const auto launch = launches_.find(call.detail);
      call.called = call.on_host ? call.started : (launch != launches_.end() ? launch->second : 0);
      call.detail = -1;
    }
    // Ranks differ in how many kernels from before the trace are still queued when it begins.
    std::erase_if(data_.calls, [](const Operation& call) { return call.called == 0; });
    std::ranges::stable_sort(data_.calls, {}, &Operation::called);
    for (Operation& call : data_.calls) {
      for (Nanoseconds* time : {&call.called, &call.started, &call.ended}) {
        *time = plausible_time(static_cast<double>(*time + base));
      }
      std::optional<std::uint64_t>& count = data_.groups[call.membership].collectives;
      if (!is_point_to_point(call.function)) call.sequence = count.emplace(count.value_or(0) + 1);
    }
    data_.process.sees_waits = true;
    return std::move(data_);
  }

 private:
  static Nanoseconds time_of(Value event) { return plausible_time(event["ts"].number() * 1000); }

  Operation& add(Value event, Group group, Function function) {
    if (data_.calls.size() >= kMostTracedEvents) {
      throw std::runtime_error("it has more than " + counted(kMostTracedEvents, "call"));
    }
    const Nanoseconds started = time_of(event);
    return data_.calls.emplace_back(
        Operation{.membership = data_.join(std::move(group)),
                  .function = function,
                  .datatype = DataType::kBytes,
                  .state = State::kDone,
                  .started = started,
                  .ended = started + plausible_duration(event["dur"].number() * 1000)});
  }

  // Before PyTorch 2.3 a kernel does not name its group. Each group has a stream of its own.
  void add_kernel(Value event, std::string_view kernel) {
    const Value arguments = event["args"];
    const std::string_view group = arguments["Process Group Name"].text();
    const std::string_view description = arguments["Process Group Description"].text();
    const std::string_view collective = arguments["Collective name"].text();
    const bool is_described = !description.empty() && description != "undefined";
    Operation& call = add(event,
                          {.key = group.empty() ? "stream " + std::to_string(event["tid"].integer())
                                                : "NCCL " + ellipsized(group, 100),
                           .name = ellipsized(is_described ? description : group, 100),
                           .is_world = description == "default_pg"},
                          function_named(collective.empty() ? kernel : collective));
    call.evidence = Evidence::kDeviceEvent;
    call.detail = arguments["correlation"].integer();
  }

  RankData data_;
  // By their correlation with the kernels.
  std::unordered_map<std::int64_t, Nanoseconds> launches_;
};

// A trace may end just before its last calls do. False if the two differ in more than that.
bool shorten_to_shared(std::vector<Function>& order, const std::vector<Function>& other) {
  constexpr std::ptrdiff_t kMostCutOff = 2;
  const auto [end, others_end] = std::ranges::mismatch(order, other);
  const std::ptrdiff_t own_rest = order.end() - end;
  const std::ptrdiff_t others_rest = other.end() - others_end;
  order.erase(end, order.end());
  return std::min(own_rest, others_rest) == 0 && own_rest + others_rest <= kMostCutOff;
}

}  // namespace

Trace read_trace(Input& input) {
  TraceReader reader;
  const Document document =
      read_json(input, "traceEvents", [&](Value event) { reader.read_event(event); });
  const Value root = document.root();
  const Value job = root["distributedInfo"];
  const std::int64_t rank = job["rank"] ? job["rank"].integer() : rank_in_name(input.path());
  if (!is_rank(rank)) throw std::runtime_error("it is a trace that does not say its rank");
  Trace trace{
      static_cast<int>(rank),
      static_cast<int>(std::clamp<std::int64_t>(job["world_size"].integer(), 0, kLargestJob)),
      std::move(reader).finish(plausible_time(root["baseTimeNanoseconds"].number()))};
  if (trace.data.calls.empty()) throw std::runtime_error("it is a trace without communication");
  trace.data.process.host = ellipsized(root["host_name"].text(), 100);
  return trace;
}

void add_traces(std::vector<Trace> traces, JobData& job) {
  // A schedule exports several traces for each rank, of which the latest count.
  std::ranges::sort(traces, {}, [](const Trace& trace) { return trace.data.calls[0].called; });
  std::map<int, RankData> latest;
  for (Trace& trace : traces) {
    job.note_size(trace.world_size);
    latest[trace.rank] = std::move(trace.data);
  }
  // Calls are paired by their order, which holds only if all members have traced the same ones.
  std::map<std::string, std::optional<std::vector<Function>>> orders;
  for (auto& [number, rank] : latest) {
    std::vector<std::vector<Function>> own(rank.groups.size());
    for (const Operation& call : rank.calls) {
      if (call.sequence != 0) own[call.membership].push_back(call.function);
    }
    for (std::size_t index = 0; index < own.size(); ++index) {
      auto& order = orders.try_emplace(rank.groups[index].key, own[index]).first->second;
      if (order && !shorten_to_shared(*order, own[index])) order.reset();
    }
  }
  for (auto& [number, rank] : latest) {
    for (Operation& call : rank.calls) {
      const auto& order = orders[rank.groups[call.membership].key];
      if (!order || call.sequence > order->size()) call.sequence = 0;
    }
    for (Group& group : rank.groups) {
      const auto& order = orders[group.key];
      group.collectives = order ? std::optional(order->size()) : std::nullopt;
    }
    // The calls of two sources cannot be paired, but what the others know of the process holds.
    RankData& known = job.ranks[number];
    if (known.process.host.empty()) known.process.host = rank.process.host;
    known.process.sees_waits = true;
    known.lists_all_groups_of = nullptr;
    known.transfers.clear();
    known.groups = std::move(rank.groups);
    known.calls = std::move(rank.calls);
  }
  if (std::ranges::any_of(orders, [](const auto& each) { return !each.second; })) {
    job.notes.emplace_back(
        "on some groups the traces do not have the same calls, so those are not compared");
  }
}

}  // namespace ringside::importer
