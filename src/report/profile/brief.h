// The figures and tables of the reports for a terminal.
#pragma once

#include <string>
#include <vector>

#include "base/clock.h"

namespace ringside {

// Three significant digits, in ns, us, ms or s.
std::string brief_time(double nanoseconds);
inline std::string brief_time(Nanoseconds time) { return brief_time(static_cast<double>(time)); }

// Cuts long tables and names short, unless `has_all` is set.
class TextTables {
 public:
  explicit TextTables(bool has_all) : has_all_(has_all) {}

  // Escapes the text, because names come from the job.
  void line(std::string_view words);
  // Writes nothing if there are no rows.
  void table(std::string_view title, std::string_view columns,
             const std::vector<std::string>& rows);
  std::string shortened(const std::string& label) const;
  void note_cut() { has_cut_ = true; }
  std::string finish();

 private:
  bool has_all_;
  bool has_cut_ = false;
  std::string text_;
};

}  // namespace ringside
