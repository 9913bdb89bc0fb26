#include "import/rank_data.h"

#include "base/text.h"
#include "base/types/frames.h"
#include "import/scan.h"

namespace ringside::importer {

std::uint16_t RankData::join(Group group) {
  constexpr std::size_t kMostGroups = 16384;
  const auto known = std::ranges::find(groups, group.key, &Group::key);
  if (known != groups.end()) return static_cast<std::uint16_t>(known - groups.begin());
  if (groups.size() >= kMostGroups) throw std::runtime_error("a rank has too many groups");
  groups.push_back(std::move(group));
  return static_cast<std::uint16_t>(groups.size() - 1);
}

Operation& RankData::add_wait(Group group, Function function, Nanoseconds waited) {
  process.sees_waits = process.reports_stall = true;
  const bool on_host = !group.library->uses_gpus;
  return calls.emplace_back(Operation{.membership = join(std::move(group)),
                                      .function = function,
                                      .detail = is_point_to_point(function) ? -1 : 0,
                                      .state = State::kRunning,
                                      .evidence = Evidence::kNoEnd,
                                      .on_host = on_host,
                                      .wait = waited});
}

std::uint16_t RankData::add_site(std::span<const StackFrame> frames) {
  constexpr std::size_t kMostSites = 1024;
  const auto frame = std::ranges::find_if(frames, is_users_frame);
  if (frame == frames.end()) return 0;
  for (const SiteFrame& site : process.sites) {
    if (site.line == frame->line && site.file == frame->file) return site.id;
  }
  if (process.sites.size() >= kMostSites) return 0;
  const auto id = static_cast<std::uint16_t>(process.sites.size() + 1);
  return process.sites.put({id, 0, frame->language, frame->function, frame->file, frame->line, ""})
      .id;
}

bool JobData::has_calls() const {
  return std::ranges::any_of(ranks, [](const auto& rank) { return !rank.second.calls.empty(); });
}

Group unknown_group() { return {.key = "unknown", .library = &kAnyLibrary, .is_world = true}; }

Function function_named(std::string_view name) {
  // A name comes before those that are part of it.
  constexpr auto kNames = std::to_array<std::pair<std::string_view, Function>>({
      {"monitoredbarrier", Function::kMonitoredBarrier},
      {"barrier", Function::kBarrier},
      {"reducescatter", Function::kReduceScatter},
      {"allreduce", Function::kAllReduce},
      {"allgather", Function::kAllGather},
      {"alltoall", Function::kAllToAll},
      {"broadcast", Function::kBroadcast},
      {"bcast", Function::kBroadcast},
      {"gather", Function::kGather},
      {"scatter", Function::kScatter},
      {"reduce", Function::kReduce},
      {"recv", Function::kRecv},
      {"send", Function::kSend},
      {"probe", Function::kProbe},
  });
  std::string letters = lower_case(name.substr(0, 64));
  std::erase(letters, '_');
  for (const auto& [part, function] : kNames) {
    if (has(letters, part)) return function;
  }
  return Function::kUnknown;
}

DataType datatype_named(std::string_view name) {
  // By DataType.
  constexpr auto kNames = std::to_array<std::string_view>(
      {"", "Char", "Byte", "Int", "UInt32", "Long", "UInt64", "Half", "Float", "Double", "BFloat16",
       "Float8_e4m3fn", "Float8_e5m2"});
  if (name == "Bool") return DataType::kUint8;
  const std::size_t index = std::ranges::find(kNames, name) - kNames.begin();
  return static_cast<DataType>(index < kNames.size() ? index : 0);
}

void set_size(Operation& call, std::uint64_t input, std::uint64_t output) {
  constexpr std::uint64_t kMostElements = std::uint64_t{1} << 40;
  input = std::min(input, kMostElements);
  output = std::min(output, kMostElements);
  if (call.function == Function::kUnknown || is_barrier(call.function)) {
    call.datatype = DataType::kBytes;
  } else if (call.function == Function::kAllToAll) {
    call.count = input * size_of(call.datatype);
    call.detail = static_cast<std::int64_t>(output * size_of(call.datatype));
    call.uneven = true;
    call.has_totals = call.datatype != DataType::kUnknown;
    call.datatype = DataType::kBytes;
  } else {
    // The smaller side is one rank's part. Back ends differ in which side that is, and leave out
    // the other on all but the root.
    call.count = input != 0 && output != 0 ? std::min(input, output) : input + output;
  }
}

}  // namespace ringside::importer
