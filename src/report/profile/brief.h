// The figures and tables of the reports for a terminal.
#pragma once

#include <string>
#include <vector>

#include "base/clock.h"

namespace ringside {

// Three digits, from nanoseconds up.
std::string brief_time(double nanoseconds);
inline std::string brief_time(Nanoseconds time) { return brief_time(static_cast<double>(time)); }

// Unless it is to have all, it cuts long tables and names short.
class TextTables {
 public:
  explicit TextTables(bool has_all) : has_all_(has_all) {}

  // All text passes through here, because names come from the job.
  void line(std::string_view words);
  // Nothing without rows.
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
