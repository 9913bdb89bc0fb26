#include "report/profile/report.h"

#include <fmt/format.h>

#include <cmath>

#include "base/text.h"

namespace ringside {

Report::Report(Verdict its_verdict, const Selection& selection, Grouping grouping)
    : verdict(std::move(its_verdict)),
      families(selection.job),
      summary(grouping),
      timeline(selection, summary),
      calls(total_calls(selection)),
      bandwidths(measure_bandwidths(selection)),
      traffic(total_traffic(selection, timeline.notes)) {
  timeline.wants_cost = true;
  summary.add_up(timeline);
  if (selection.job == nullptr) return;
  predict = [job = selection.job,
             predictor = std::make_shared<Predictor>(setup.emplace(*selection.job))](
                const Communicator& communicator, Function function, std::uint64_t bytes) {
    const auto index = static_cast<CommunicatorIndex>(&communicator - job->communicators.data());
    return predictor->predict_seconds(index, function, bytes);
  };
  call_groups = group_calls(*selection.job, breakdown(), families, predict);
}

std::string Report::describe(const CallGroup& group) const {
  return fmt::format("{}{} on {}", name_of(group.function),
                     group.bytes > 0 ? " of " + describe_bytes(std::llround(group.bytes)) : "",
                     families.label(group.family));
}

Nanoseconds Report::duration() const {
  return std::max<Nanoseconds>(
      std::min(timeline.end, timeline.selection.to) - timeline.selection.from, 0);
}

const char* Report::sample_clock() const {
  // Where nodes differ, report the worse clock.
  const std::set<SampleClock>& clocks = timeline.sample_clocks;
  return entry_for(std::array{"none", "perf", "CPU timer"},
                   clocks.empty() ? SampleClock::kNone : *clocks.rbegin());
}

}  // namespace ringside
