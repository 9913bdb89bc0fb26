#include <fmt/format.h>

#include "report/html/figures.h"

namespace ringside {
namespace {

// Up to 16 ranks each get a row. In a larger job only the most unusual do.
constexpr std::size_t kMostRowsForAll = 16;
constexpr std::size_t kUnusualRows = 6;

struct TimeSplit {
  std::optional<int> rank;
  std::string label;
  std::vector<double> shares;
};

void add_split(std::vector<TimeSplit>& splits, std::optional<int> rank, std::string label,
               std::initializer_list<Nanoseconds> times) {
  Nanoseconds all = 0;
  for (const Nanoseconds time : times) all += time;
  if (all <= 0) return;
  TimeSplit& split = splits.emplace_back(TimeSplit{rank, std::move(label), {}});
  for (const Nanoseconds time : times) {
    split.shares.push_back(std::round(1e4 * to_seconds(time) / to_seconds(all)) / 1e4);
  }
}

std::vector<TimeSplit> splits_of(const Report& report, const RankProfiles& profiles) {
  std::vector<TimeSplit> splits;
  for (const auto& [rank, label, times] : profiles.gpus) {
    add_split(splits, rank, label, {times.computing, times.both, times.communicating, times.idle});
  }
  for (std::size_t index = 0; profiles.gpus.empty() && index < report.breakdown().ranks.size();
       ++index) {
    const int number = report.verdict.job->ranks[index].number;
    const RankTimes& times = report.breakdown().ranks[index];
    if (!report.timeline.selection.has_rank(number)) continue;
    add_split(splits, number, fmt::format("rank {}", number),
              {times.own, times.waiting, times.moving});
  }
  return splits;
}

}  // namespace

Json overlap_figure(const Report& report, const RankProfiles& profiles, const Blame& blame) {
  const std::vector<TimeSplit> splits = splits_of(report, profiles);
  if (splits.empty()) return {};
  std::vector<double> mean(splits[0].shares.size());
  for (const TimeSplit& split : splits) {
    for (std::size_t part = 0; part < mean.size(); ++part) {
      mean[part] += split.shares[part] / static_cast<double>(splits.size());
    }
  }
  std::vector<std::pair<bool, double>> scores;
  for (const TimeSplit& split : splits) {
    scores.emplace_back(blame.has(split.rank), 0);
    for (std::size_t part = 0; part < mean.size(); ++part) {
      scores.back().second += std::abs(split.shares[part] - mean[part]);
    }
  }
  Json json = {{"source", profiles.gpus.empty() ? "calls" : "kernels"},
               {"mean", mean},
               {"strip", Json::array()}};
  const auto add = [&](const char* list, std::size_t index) {
    json[list].push_back({{"label", splits[index].label},
                          {"shares", splits[index].shares},
                          {"is_culprit", scores[index].first}});
  };
  if (splits.size() <= kMostRowsForAll) {
    for (std::size_t index = 0; index < splits.size(); ++index) add("rows", index);
    return json;
  }
  for (const std::size_t index : highest(scores, kUnusualRows)) add("rows", index);
  const Bins bins(splits.size());
  for (std::size_t bin = 0; bin < bins.size(); ++bin) {
    const auto first = scores.begin();
    add("strip", std::max_element(first + bins.begin(bin), first + bins.end(bin)) - first);
  }
  return json;
}

}  // namespace ringside
