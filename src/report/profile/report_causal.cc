#include "report/profile/report_causal.h"

#include <algorithm>
#include <set>

#include "base/text.h"

namespace ringside {
namespace {

std::string brief_gain(const PlaceGains& place, std::uint32_t speedup) {
  const auto found = std::ranges::find(place.gains, speedup, &PredictedGain::speedup_percent);
  if (found == place.gains.end()) return "-";
  return fmt::format("{:.1f}%{}", 100 * found->gain,
                     found->error ? fmt::format(" ({:.1f})", 100 * *found->error) : "");
}

void write_ranking(const PointGains& point, TextTables& text) {
  std::set<std::uint32_t> speedups;
  for (const PlaceGains& place : point.places) {
    for (const PredictedGain& gain : place.gains) speedups.insert(gain.speedup_percent);
  }
  std::string columns = fmt::format("{:>7}{:>7}", "slope", "trials");
  for (const std::uint32_t speedup : speedups) columns += fmt::format("{:>12}%", speedup);
  const auto rows = transformed(point.places, [&](const PlaceGains& each) {
    std::string row = fmt::format("{:>7.2f}{:>7}", each.slope, each.experiments);
    for (const std::uint32_t speedup : speedups) {
      row += fmt::format("{:>13}", brief_gain(each, speedup));
    }
    row += "  " + text.shortened(name_of(each.place));
    const bool adds_function = each.place.line != 0 && !each.place.function.empty();
    return adds_function ? row + " in " + text.shortened(each.place.function) : row;
  });
  text.table(fmt::format("Gain at \"{}\" if code took this much less time, with its standard error",
                         point.point),
             columns, rows);
}

Json place_gains_as_json(const PlaceGains& each) {
  const auto gains = transformed(each.gains, [](const PredictedGain& gain) {
    return Json{{"speedup", gain.speedup_percent / 100.0},
                {"gain", gain.gain},
                {"error", or_null(gain.error)},
                {"experiments", gain.experiments}};
  });
  return {{"name", name_of(each.place)},
          {"function", or_null(each.place.function)},
          {"file", or_null(each.place.file)},
          {"line", each.place.line != 0 ? Json(each.place.line) : Json()},
          {"slope", each.slope},
          {"experiments", each.experiments},
          {"gains", gains}};
}

}  // namespace

void write_causal(const CausalProfile& profile, TextTables& text) {
  if (!profile.problem.empty()) {
    text.line("");
    text.line("No causal profile: " + profile.problem);
  }
  for (const PointGains& point : profile.points) write_ranking(point, text);
}

Json causal_as_json(const CausalProfile& profile) {
  if (profile.points.empty() && profile.problem.empty()) return {};
  const auto points = transformed(profile.points, [](const PointGains& point) {
    return Json{{"name", point.point}, {"places", transformed(point.places, place_gains_as_json)}};
  });
  return {{"points", points}, {"problem", or_null(profile.problem)}};
}

// The format has one duration for all points of an experiment. Ours is from visit to visit, so each
// point gets an experiment of its own.
std::string causal_as_coz(const std::vector<const CausalRun*>& runs) {
  // Tabs and line ends separate the fields and records, and the viewer splits fields at each "=".
  const auto field = [](const std::string& name) {
    std::string text = valid_utf8(printable(name));
    std::ranges::replace(text, '=', '-');
    return text;
  };
  std::string text;
  for (const CausalRun* run : runs) {
    for (const CausalResult& result : run->results) {
      const CausalPlace* place = run->places.find(result.place);
      if (place == nullptr) continue;
      text += fmt::format(
          "experiment\tselected={}\tspeedup={:.2f}\tduration={}\tselected-samples={}\n"
          "throughput-point\tname={}\tdelta={}\n",
          field(place->line != 0 ? fmt::format("{}:{}", place->file, place->line)
                                 : place->function),
          result.speedup_percent / 100.0, result.span, result.samples, field(result.point),
          result.visits);
    }
  }
  return text;
}

}  // namespace ringside
