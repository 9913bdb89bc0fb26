// What the short and the detailed text share.
#pragma once

#include <fmt/format.h>

#include <algorithm>
#include <ostream>
#include <string>
#include <vector>

#include "base/text.h"
#include "report/topology/exploration.h"

namespace ringside::topology {

using Row = std::vector<std::string>;

// A blank line, and then the rows in aligned columns.
inline void write_columns(std::vector<Row> rows, std::ostream& out) {
  std::vector<std::size_t> widths;
  for (Row& row : rows) {
    widths.resize(std::max(widths.size(), row.size()));
    for (std::size_t column = 0; column < row.size(); ++column) {
      row[column] = printable(row[column]);
      widths[column] = std::max(widths[column], row[column].size());
    }
  }
  out << '\n';
  for (const Row& row : rows) {
    std::string line;
    for (std::size_t column = 0; column < row.size(); ++column) {
      line += fmt::format("  {:{}}", row[column], widths[column]);
    }
    out << line.substr(0, line.find_last_not_of(' ') + 1) << '\n';
  }
}

// Four digits, and no exponent.
inline std::string figure(double value) {
  return value >= 1000 ? fmt::format("{:.0f}", value) : fmt::format("{:.4g}", value);
}

inline std::string describe_microseconds(double time) {
  return time < 1e3   ? fmt::format("{:.3g} us", std::min(time, 999.0))
         : time < 1e6 ? fmt::format("{:.3g} ms", std::min(time / 1e3, 999.0))
                      : figure(time / 1e6) + " s";
}

inline std::string describe(const std::optional<Choice>& choice) {
  if (!choice) return "none allowed";
  return fmt::format("{}/{}", name_of(choice->method.algorithm), name_of(choice->method.protocol));
}

// Appends the method, channels, time and bus bandwidth, as far as they are known.
inline void add_choice(const CostModel& model, Collective collective, std::uint64_t bytes,
                       const std::optional<Choice>& choice, Row& row) {
  row.push_back(describe(choice));
  if (!choice) return;
  const std::optional<double> time = choice->microseconds;
  row.push_back(choice->channels > 0 ? std::to_string(choice->channels) : "");
  row.push_back(time ? describe_microseconds(*time) : "unknown");
  row.push_back(time ? fmt::format("{:.1f}", model.bus_bandwidth(collective, bytes, *time)) : "");
}

// "mlx5_0 > 0 1 2 3 > mlx5_3"
std::string describe(const View& view, const Channel& channel);
void write_part_tree(const Machine& machine, std::ostream& out);
// Every path, channel and cost, and the connections of one channel.
void write_detail(const Exploration& found, std::ostream& out);

}  // namespace ringside::topology
