#pragma once

#include <fmt/format.h>

#include <algorithm>

#include "settings.h"

namespace ringside::rocprofsys {

// The first row is the heading.
inline std::string table_text(const std::vector<Words>& rows, bool aligns_right = false,
                              std::string_view title = "") {
  // One long name would otherwise push all figures off the screen.
  constexpr std::size_t kWidestColumn = 120;
  std::vector<std::size_t> widths(rows.at(0).size());
  for (const Words& row : rows) {
    for (std::size_t column = 0; column < widths.size(); ++column) {
      widths[column] = std::min(std::max(widths[column], row[column].size()), kWidestColumn);
    }
  }
  std::string rule = "|";
  for (const std::size_t width : widths) rule += std::string(width + 2, '-') + "|";
  const std::string border = "|" + std::string(rule.size() - 2, '-') + "|\n";
  std::string text = border;
  if (!title.empty()) text += fmt::format("|{:^{}}|\n{}", title, rule.size() - 2, border);
  for (const Words& row : rows) {
    for (std::size_t column = 0; column < widths.size(); ++column) {
      text += aligns_right && column > 0 ? fmt::format("| {:>{}} ", row[column], widths[column])
                                         : fmt::format("| {:<{}} ", row[column], widths[column]);
    }
    text += "|\n";
    if (&row == rows.data()) text += rule + "\n";
  }
  return text + border;
}

inline std::string table_as_csv(const std::vector<Words>& rows, std::string_view separator) {
  std::string text;
  for (const Words& row : rows) {
    for (const std::string& cell : row) {
      text += fmt::format("{}\"", &cell != row.data() ? separator : "");
      for (const char letter : cell) text.append(letter == '"' ? 2 : 1, letter);
      text += '"';
    }
    text += '\n';
  }
  return text;
}

}  // namespace ringside::rocprofsys
