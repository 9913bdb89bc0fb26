#include <cmath>

#include "report/lists.h"
#include "report/topology/columns.h"
#include "report/topology/drawing.h"

namespace ringside::topology {
namespace {

constexpr double kLeft = 45;
constexpr double kTop = 40;
constexpr double kBelow = 45;
constexpr double kLegend = 200;

struct Series {
  std::string name;
  std::string_view colour;
  bool is_dashed;
  std::vector<double> bandwidths;
};

// A comparison shows only AllReduce, which keeps the chart legible.
std::vector<Series> all_series(const Exploration& found) {
  std::vector<Series> all;
  const auto add = [&](const Cluster& cluster, Collective collective, const char* name,
                       std::string_view colour, bool is_dashed = false) {
    const CostModel model(cluster);
    const auto bandwidth_at = [&](std::uint64_t bytes) {
      const Choice choice = model.choose(collective, bytes, found.type).value_or(Choice{});
      return model.bus_bandwidth(collective, bytes, choice.microseconds.value_or(0));
    };
    all.push_back({name, colour, is_dashed, transformed(usual_sizes(), bandwidth_at)});
  };
  using enum Collective;
  add(*found.cluster, kAllReduce, "AllReduce", "#0072b2");
  if (found.before) add(*found.before, kAllReduce, "AllReduce, before", "#555c66", true);
  if (found.optimized) add(found.shown(), kAllReduce, "AllReduce, optimized", kRingColour);
  if (all.size() > 1) return all;
  // The second of each pair is often the same as the first, and is dashed to show both.
  add(*found.cluster, kAllGather, "AllGather", "#009e73");
  add(*found.cluster, kReduceScatter, "ReduceScatter", "#1c2128", true);
  add(*found.cluster, kBroadcast, "Broadcast", "#e69f00");
  add(*found.cluster, kReduce, "Reduce", "#cc79a7", true);
  return all;
}

// 1, 2 or 5 times a power of ten, for at most six steps up to `highest`.
double grid_step(double highest) {
  const double power = std::pow(10, std::floor(std::log10(highest / 6)));
  for (const double factor : {1, 2, 5}) {
    if (factor * power * 6 >= highest) return factor * power;
  }
  return 10 * power;
}

}  // namespace

void write_chart(const Exploration& found, double width, double height, std::ostream& out) {
  const std::vector<Series> all = all_series(found);
  const std::vector<std::uint64_t> sizes = usual_sizes();
  double highest = 1e-3;
  for (const Series& series : all) highest = std::max(highest, std::ranges::max(series.bandwidths));
  const double step = grid_step(highest);
  const int steps = std::ceil(highest / step);
  const double right = width - kLegend;
  const double floor = height - kBelow;
  const auto x_of = [&](std::size_t size) {
    return kLeft + (right - kLeft) * size / (sizes.size() - 1);
  };
  const auto y_of = [&](double bandwidth) {
    return floor - (floor - kTop) * bandwidth / (step * steps);
  };

  write_line(
      out,
      R"(<text y="22" font-size="14" font-weight="bold">Modelled bus bandwidth in GB/s, by size ({})</text>)",
      found.type.name);
  for (int line = 0; line <= steps; ++line) {
    write_line(
        out,
        R"(<path d="M{} {:.1f}H{:.1f}" stroke="#e4e7ec"/><text x="{}" y="{:.1f}" text-anchor="end">{}</text>)",
        kLeft, y_of(line * step), right, kLeft - 8, y_of(line * step) + 4, figure(line * step));
  }
  for (std::size_t size = 0; size < sizes.size(); size += 3) {
    write_line(
        out,
        R"(<path d="M{0:.1f} {1:.1f}v5" stroke="#8a919c"/><text x="{0:.1f}" y="{2:.1f}" text-anchor="middle">{3}</text>)",
        x_of(size), floor, floor + 20, describe_bytes(sizes[size]));
  }
  double legend_y = kTop;
  for (const Series& series : all) {
    const std::string stroke =
        fmt::format(R"(fill="none" stroke="{}" stroke-width="2"{})", series.colour,
                    series.is_dashed ? R"( stroke-dasharray="4 4")" : "");
    out << "<polyline points=\"";
    for (std::size_t size = 0; size < sizes.size(); ++size) {
      out << fmt::format("{:.1f},{:.1f} ", x_of(size), y_of(series.bandwidths[size]));
    }
    write_line(
        out,
        R"(" {0}/><path d="M{1:.1f} {2:.1f}h24" {0}/><text x="{3:.1f}" y="{4:.1f}">{5}</text>)",
        stroke, right + 24, legend_y, right + 56, legend_y + 4, series.name);
    legend_y += 20;
  }
}

}  // namespace ringside::topology
