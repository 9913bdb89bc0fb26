#include <map>
#include <set>

#include "base/sorting.h"
#include "base/types/timing.h"

namespace ringside {

namespace {

constexpr std::size_t kMostCommunicatorsWithMilestones = 16;
// An agent that falls behind misses many calls at once.
constexpr std::uint64_t kShortestHole = 64;

void thin_out(Table<Milestone>& milestones) {
  std::map<std::uint16_t, Milestone> latest;
  for (const Milestone& milestone : milestones) latest[milestone.communicator] = milestone;
  std::vector<Nanoseconds> times;
  times.reserve(latest.size());
  for (const auto& [communicator, milestone] : latest) times.push_back(milestone.time);
  std::sort(times.rbegin(), times.rend());
  const Nanoseconds too_old =
      times.size() > kMostCommunicatorsWithMilestones ? times[kMostCommunicatorsWithMilestones] : 0;

  milestones.erase_if([&](const Milestone& milestone) {
    const Milestone& last = latest[milestone.communicator];
    const std::uint64_t fine = fine_stride(last.sequence);
    const bool is_recent = milestone.sequence % fine == 0 &&
                           last.sequence - milestone.sequence <= kFineMilestones * fine;
    return last.time <= too_old ||
           (milestone.sequence % coarse_stride(last.sequence) != 0 && !is_recent);
  });
}

}  // namespace

void add_milestones(std::vector<TimedCall> calls, Nanoseconds limit, OwnTimeTotal& total,
                    Table<Milestone>& milestones) {
  sort_if_needed(calls, &TimedCall::serial);
  const std::uint64_t last_added = total.serial;
  std::set<std::uint64_t> after_gaps;
  for (std::size_t index = 0; index < calls.size(); ++index) {
    TimedCall& call = calls[index];
    if (index > 0 && calls[index - 1].serial + 1 == call.serial) continue;
    after_gaps.insert(call.serial);
    // Calls that were dropped without being added had no end.
    if (call.serial > last_added + 1) call.span.unseen_from = 0;
  }
  std::erase_if(calls, [&](const TimedCall& call) {
    return call.span.end == 0 || call.span.begin <= total.began || call.span.begin > limit;
  });
  sort_if_needed(calls, [](const TimedCall& call) { return call.span.begin; });
  bool added = false;
  for (const auto& [span, serial, series, sequence] : calls) {
    if (serial > total.serial + kShortestHole &&
        serial - *std::prev(after_gaps.upper_bound(serial)) < kShortestHole) {
      total.holes += 1;
    } else if (total.ended != 0) {
      total.own += span.gap_since(total.ended);
      total.own.unsure +=
          std::clamp<Nanoseconds>(span.end - std::max(span.begin, total.ended), 0, 2 * span.error);
    }
    total.began = span.begin;
    total.ended = std::max(total.ended, span.end);
    total.serial = std::max(total.serial, serial);
    if (series.kind == SeriesKind::kCollectives && sequence != 0 &&
        sequence % fine_stride(sequence) == 0) {
      milestones.put({series.communicator, sequence, span.begin, total.own, total.holes});
      added = true;
    }
  }
  if (added) thin_out(milestones);
}

}  // namespace ringside
