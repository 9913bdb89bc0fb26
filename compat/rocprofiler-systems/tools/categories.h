// Which of Ringside's categories and counters the settings ask for.
#pragma once

#include <set>
#include <span>

#include "settings.h"

namespace ringside::rocprofsys {

// A name of rocprofiler-systems, and Ringside's for it; "" if it has none.
struct Equivalent {
  std::string_view theirs;
  std::string_view ours;
};

std::span<const Equivalent> category_equivalents();
std::span<const Equivalent> domain_equivalents();
std::span<const Equivalent> counter_equivalents();

// Besides Ringside's categories, this can have "host" and "user", which the user library handles.
std::set<std::string> categories_left_out(const Settings& settings);

Words chosen_lock_kinds(const Settings& settings);
Words chosen_counters(const Settings& settings);

// Warns of each word of the list that is not among these.
void warn_unless_among(const Settings& settings, const std::string& name, const Words& words,
                       std::string_view consequence);

}  // namespace ringside::rocprofsys
