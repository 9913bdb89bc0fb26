#include <fmt/format.h>

#include <algorithm>
#include <map>

#include "analysis/diagnose.h"
#include "analysis/slow/candidates.h"
#include "analysis/slow/pauses.h"
#include "analysis/slow/statistics.h"
#include "analysis/slow/times.h"
#include "base/parallel.h"

namespace ringside {
namespace {

// GPUs of one model differ by a per cent or two, which is no fault.
constexpr double kLeastGain = 0.03;
// A smaller loss is not worth a look, and the scheduler alone can cost a short job that much.
constexpr Nanoseconds kLeastLoss = kSecond / 4;

// Replays the schedule with some of the candidates fixed.
class Fixes {
 public:
  Fixes(const Schedule& schedule, const std::vector<Candidate>& candidates)
      : schedule_(schedule), candidates_(candidates) {}

  template <class Predicate>
  std::vector<Nanoseconds> replay(Predicate is_fixed) const {
    std::vector<Saving> savings;
    for (const Candidate& each : candidates_) {
      if (is_fixed(each)) savings.insert(savings.end(), each.savings.begin(), each.savings.end());
    }
    return schedule_.replay(savings);
  }

  // The straggler itself always gains. A fix matters only if most ranks do, hence the median.
  Nanoseconds saved(const std::vector<Nanoseconds>& sooner) const {
    std::vector<Nanoseconds> of_active;
    for (RankIndex rank = 0; rank < std::ssize(sooner); ++rank) {
      if (schedule_.tasks_of(rank).size() > kFewestPeriods) of_active.push_back(sooner[rank]);
    }
    return of_active.empty() ? 0 : median(of_active);
  }

 private:
  const Schedule& schedule_;
  const std::vector<Candidate>& candidates_;
};

bool is_grossly_late(const Slowness& slowness) {
  constexpr double kGrossShare = 0.05;
  return slowness.late_periods * 3 > slowness.periods * 2 &&
         slowness.delay >= kLeastLoss / slowness.late_periods &&
         static_cast<double>(slowness.delay) > kGrossShare * static_cast<double>(slowness.period);
}

void estimate_gain(const Fixes& fixes, Candidate& candidate, bool has_rivals) {
  Finding& finding = candidate.finding;
  Slowness& slowness = *finding.slowness;
  const auto share = [&](Nanoseconds saved) {
    return static_cast<double>(saved) / static_cast<double>(candidate.duration);
  };
  std::vector<Nanoseconds> sooner =
      fixes.replay([&](const Candidate& each) { return &each == &candidate; });
  slowness.gain = share(fixes.saved(sooner));
  if (slowness.gain < kLeastGain && has_rivals) {
    // Another delay may hide this one.
    const Nanoseconds without =
        fixes.saved(fixes.replay([&](const Candidate& each) { return &each != &candidate; }));
    sooner = fixes.replay([](const Candidate&) { return true; });
    slowness.gain = share(fixes.saved(sooner) - without);
    slowness.follows_others = true;
  }
  for (RankIndex rank = 0; rank < std::ssize(sooner); ++rank) {
    if (share(sooner[rank]) > slowness.gain / 2 &&
        !std::ranges::binary_search(finding.culprits, rank)) {
      finding.waiting.push_back(rank);
    }
  }
}

}  // namespace

Timing::Timing(const Job& its_job)
    : Timing(its_job, start_beside(its_job.ranks.size(), [&] { return find_roles(its_job); })) {}

Timing::Timing(const Job& its_job, std::future<std::vector<Role>> found_roles)
    : job(its_job), schedule(job), roles(found_roles.get()), steps(find_steps(schedule)) {
  auto of_milestones =
      start_beside(job.ranks.size(), [&] { return compare_milestones(schedule, steps, roles); });
  lag = find_lags(schedule, roles);
  recent = compare_recent(schedule, steps, roles, lag);
  whole = of_milestones.get();
}

void diagnose_speed(const Job& job, Diagnosis& diagnosis) {
  if (!diagnosis.breakdown.ranks.empty()) return;
  const Timing timing(job);
  if (!diagnosis.findings.empty()) {
    diagnosis.breakdown = break_down_time(timing);
    return;
  }

  auto links = start_beside(job.ranks.size(), [&] { return find_slow_links(timing); });
  diagnosis.breakdown = break_down_time(timing);
  std::vector<Candidate> candidates = find_late_ranks(timing);
  for (Candidate& link : links.get()) candidates.push_back(std::move(link));
  const Fixes fixes(timing.schedule, candidates);
  for (Candidate& candidate : candidates) {
    if (candidate.duration > 0) estimate_gain(fixes, candidate, candidates.size() > 1);
    Slowness& slowness = *candidate.finding.slowness;
    const Nanoseconds measured_over = slowness.is_over && candidate.duration > 0
                                          ? candidate.duration
                                          : slowness.until - slowness.since;
    slowness.saved = static_cast<Nanoseconds>(slowness.gain * static_cast<double>(measured_over));
    const bool matters = slowness.gain >= kLeastGain && slowness.saved >= kLeastLoss;
    if (!candidate.excuse.empty()) {
      if (matters) {
        diagnosis.notes.push_back(candidate.finding.summary + ", but " + candidate.excuse);
      }
    } else if (matters) {
      candidate.finding.basis.push_back(
          fmt::format("without that, the job would take {}{:.0f}% less time",
                      slowness.is_bound ? "up to " : "", 100 * slowness.gain));
      diagnosis.findings.push_back(candidate.finding);
    } else if (is_grossly_late(slowness)) {
      diagnosis.notes.push_back(
          candidate.finding.summary +
          ", but other delays or slack hide that, and a fix would gain little");
    }
  }
  explain_by_pauses(job, diagnosis.findings);
  std::ranges::stable_sort(diagnosis.findings, std::greater(), [](const Finding& finding) {
    const Slowness& slowness = finding.slowness.value();
    return std::pair(!slowness.follows_others, slowness.gain);
  });
}

}  // namespace ringside
