#include "rank_filter.h"

#include <fmt/format.h>

#include <algorithm>

#include "base/environment.h"
#include "base/interval.h"
#include "output_keys.h"

namespace ringside::rocprofsys {
namespace {

std::vector<std::pair<int, int>> filtered_ranks(const Settings& settings, const std::string& name) {
  std::vector<std::pair<int, int>> intervals;
  for (const std::string& word : settings.list(name)) {
    const std::optional<std::pair<int, int>> interval = parse_interval(word);
    if (!interval) {
      throw std::runtime_error(fmt::format("{}: {} is not a rank, or a range such as 4-7",
                                           settings.describe(name), word));
    }
    intervals.push_back(*interval);
  }
  return intervals;
}

bool is_beyond_job(int rank) { return rank_count() > 1 && rank >= rank_count(); }

}  // namespace

void check_rank_filters(const Settings& settings) {
  for (const char* name : {"RANK_FILTER_OUTPUT", "RANK_FILTER_LOGS"}) {
    for (const auto& [first, last] : filtered_ranks(settings, name)) {
      if (is_beyond_job(last) && own_rank() == 0) {
        settings.warn(name, fmt::format("the job has no rank {}", last));
      }
    }
  }
}

bool passes_rank_filter(const Settings& settings, const std::string& name) {
  const auto custom = parse_integer<int>(variable(settings.text("RANK_FILTER_ID").c_str()));
  const std::optional<int> rank = custom >= 0 ? custom : own_rank();
  std::vector<std::pair<int, int>> intervals = filtered_ranks(settings, name);
  std::erase_if(intervals, [](const auto& interval) { return is_beyond_job(interval.first); });
  return !rank || is_beyond_job(*rank) || intervals.empty() ||
         std::ranges::any_of(intervals, [&](const auto& interval) {
           return interval.first <= *rank && *rank <= interval.second;
         });
}

}  // namespace ringside::rocprofsys
