#include "report/html/figures.h"

namespace ringside {
namespace {

constexpr std::size_t kMostCharts = 6;
constexpr std::size_t kMostCallRows = 100;

// Sizes and rates are as nccl-tests defines them.
class BandwidthChart {
 public:
  BandwidthChart(const Communicator& communicator, Function function)
      : communicator_(&communicator), function_(function) {}

  // `bytes` is the call's count in bytes. `moving` is 0 if it is not known.
  void add(double bytes, double seconds, double moving, std::optional<double> predicted) {
    Json& point = points_[bytes];
    point["bytes"] = size_of_call(bytes);
    point["bus_with_waits"] = bus_rate(bytes, seconds);
    if (moving > 0) point["bus"] = bus_rate(bytes, moving);
    if (predicted) point["bus_of_model"] = bus_rate(bytes, *predicted);
  }

  Json finish(const Report& report) const {
    Json json = {{"name", name_of(function_)},
                 {"on", report.families.label(report.families.of(*communicator_))}};
    for (const auto& [bytes, point] : points_) json["points"].push_back(point);
    json["model"] = Json::array();
    // Far enough to either side to show what larger or smaller calls would get.
    constexpr int kBeyond = 5;
    const int last = std::min(std::ilogb(points_.rbegin()->first) + kBeyond, 40);
    for (int power = std::max(std::ilogb(points_.begin()->first) - kBeyond, 2); power <= last;
         ++power) {
      const std::uint64_t bytes = std::uint64_t{1} << power;
      if (const auto seconds = report.predict(*communicator_, function_, bytes)) {
        json["model"].push_back(
            {{"bytes", size_of_call(bytes)}, {"bus", bus_rate(bytes, *seconds)}});
      }
    }
    return json;
  }

 private:
  double size_of_call(double bytes) const {
    return bytes * (is_counted_per_rank(function_) ? communicator_->size : 1);
  }
  double bus_rate(double bytes, double seconds) const {
    return Bandwidth{communicator_, function_, 1, size_of_call(bytes), seconds}.of_bus();
  }

  const Communicator* communicator_;
  Function function_;
  std::map<double, Json> points_;
};

}  // namespace

Json calls_figure(const Report& report) {
  Json rows = Json::array();
  for (const CallGroup& group : report.call_groups) {
    if (rows.size() == kMostCallRows) break;
    rows.push_back({{"function", name_of(group.function)},
                    {"on", report.families.label(group.family)},
                    {"choice", group.choice},
                    {"bytes", group.bytes},
                    {"calls", group.calls},
                    {"waiting", group.waiting},
                    {"moving", group.moving},
                    {"model", or_null(group.predicted)},
                    {"waiting_share", group.waiting * group.weight},
                    {"moving_share", group.moving * group.weight}});
  }
  return rows;
}

Json bandwidth_figure(const Report& report) {
  // Call groups and bandwidths both come with the most time first, so the charts do too.
  std::vector<BandwidthChart> charts;
  std::map<std::pair<Family, Function>, std::size_t> indexes;
  const auto chart_for = [&](const Communicator& communicator,
                             Function function) -> BandwidthChart& {
    const auto [entry, is_new] =
        indexes.try_emplace({report.families.of(communicator), function}, charts.size());
    if (is_new) charts.emplace_back(communicator, function);
    return charts[entry->second];
  };
  for (const CallGroup& group : report.call_groups) {
    const double seconds = group.waiting + group.moving;
    if (group.bytes < 1 || seconds <= 0 || group.family.size < 2) continue;
    chart_for(*group.communicator, group.function)
        .add(group.bytes, seconds, group.moving, group.predicted);
  }
  // Without call groups, the totals still give times that include the waits.
  std::set<std::tuple<Family, Function, int>> seen;
  for (const Bandwidth& each : report.bandwidths) {
    if (!report.call_groups.empty()) break;
    const Communicator& communicator = *each.communicator;
    const double bytes = each.bytes / (is_counted_per_rank(each.function) ? communicator.size : 1);
    if (bytes < 1 || communicator.size < 2 ||
        !seen.emplace(report.families.of(communicator), each.function, std::ilogb(bytes)).second) {
      continue;
    }
    chart_for(communicator, each.function)
        .add(bytes, each.seconds, 0,
             report.predict(communicator, each.function, std::llround(bytes)));
  }
  Json json = Json::array();
  for (std::size_t index = 0; index < std::min(charts.size(), kMostCharts); ++index) {
    json.push_back(charts[index].finish(report));
  }
  return json;
}

}  // namespace ringside
