#include "cli/selection.h"

#include <fmt/format.h>

#include "base/interval.h"
#include "cli/verdicts/verdict.h"
#include "interpret/profile/selection.h"

namespace ringside {
namespace {

std::vector<std::pair<int, int>> parse_ranks(const std::string& list) {
  std::vector<std::pair<int, int>> intervals;
  for (const std::string_view part : split(list, ',')) {
    const std::optional<std::pair<int, int>> interval = parse_interval(part);
    if (!interval) {
      throw std::runtime_error(
          fmt::format("--ranks: {} is not a rank, or a range such as 4-7", part));
    }
    intervals.push_back(*interval);
  }
  return intervals;
}

}  // namespace

Selection choose_selection(const Attempts& attempts, const SelectionOptions& options) {
  if (options.to_seconds <= options.from_seconds) {
    throw std::runtime_error("--to must be later than --from");
  }
  const Job* job = attempts.jobs.empty() ? nullptr : attempts.jobs.data();
  // Choosing an attempt needs a diagnosis, which is skipped if there is only one.
  if (job != nullptr && (attempts.jobs.size() > 1 || options.attempt > 1)) {
    job = choose_verdict(attempts, options.attempt).job;
  }
  Selection selection =
      job != nullptr ? select_job(attempts, *job) : select_run(attempts, options.attempt);
  selection.from = std::max(selection.from, from_seconds(options.from_seconds));
  selection.to = std::max(selection.from, std::min(selection.to, from_seconds(options.to_seconds)));
  selection.is_of_one_agent = !options.agent.empty();
  selection.ranks = parse_ranks(options.ranks);
  return selection;
}

Grouping grouping_named(std::string_view name) {
  return name == "process"  ? Grouping::kProcess
         : name == "thread" ? Grouping::kThread
                            : Grouping::kNone;
}

}  // namespace ringside
