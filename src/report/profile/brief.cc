#include "report/profile/brief.h"

#include <fmt/format.h>

#include <array>

#include "base/text.h"

namespace ringside {

std::string brief_time(double nanoseconds) {
  constexpr std::array kUnits = {"ns", "us", "ms", "s"};
  std::size_t unit = 0;
  for (; nanoseconds >= 999.5 && unit + 1 < kUnits.size(); ++unit) nanoseconds /= 1000;
  return nanoseconds >= 100 ? fmt::format("{:.0f} {}", nanoseconds, kUnits[unit])
                            : fmt::format("{:.3g} {}", nanoseconds, kUnits[unit]);
}

void TextTables::line(std::string_view words) {
  text_.append(valid_utf8(printable(words))).push_back('\n');
}

void TextTables::table(std::string_view title, std::string_view columns,
                       const std::vector<std::string>& rows) {
  constexpr std::size_t kRowsShown = 15;
  if (rows.empty()) return;
  line("");
  line(title);
  if (!columns.empty()) line(columns);
  const std::size_t shown = has_all_ ? rows.size() : std::min(rows.size(), kRowsShown);
  for (std::size_t index = 0; index < shown; ++index) line(rows[index]);
  if (shown == rows.size()) return;
  line(fmt::format("  and {} more", rows.size() - shown));
  note_cut();
}

std::string TextTables::shortened(const std::string& label) const {
  constexpr std::size_t kLongestLabel = 103;
  return has_all_ ? label : ellipsized(label, kLongestLabel);
}

std::string TextTables::finish() {
  if (has_cut_) text_ += "\n--all shows what is left out.\n";
  return std::move(text_);
}

}  // namespace ringside
