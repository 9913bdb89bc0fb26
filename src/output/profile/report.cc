#include "output/profile/report.h"

namespace ringside {

Report::Report(const Selection& selection, Grouping grouping)
    : summary(grouping),
      timeline(selection, summary),
      calls(total_calls(selection)),
      bandwidths(measure_bandwidths(selection)),
      traffic(total_traffic(selection, timeline.notes)) {
  summary.add_up(timeline);
}

Nanoseconds Report::duration() const {
  return std::max<Nanoseconds>(
      std::min(timeline.end, timeline.selection.to) - timeline.selection.from, 0);
}

const char* Report::sample_clock() const {
  // Where nodes differ, the worse.
  const std::set<SampleClock>& clocks = timeline.sample_clocks;
  return entry_for(std::array{"none", "perf", "CPU timer"},
                   clocks.empty() ? SampleClock::kNone : *clocks.rbegin());
}

}  // namespace ringside
