#include "analysis/slow/pauses.h"

#include <fmt/format.h>

#include <map>

#include "analysis/phrases.h"
#include "analysis/slow/statistics.h"
#include "base/sorting.h"
#include "base/text.h"

namespace ringside {
namespace {

// The scheduler alone holds a rank up by less, and a job's start has a few long pauses.
constexpr Nanoseconds kShortestDelay = 10 * kMillisecond;
constexpr int kFewestPauses = 5;
constexpr double kLeastPausedShare = 0.05;
constexpr Nanoseconds kLeastLost = kSecond / 2;

// A rank's coming to a collective, since it came to its previous one.
struct Arrival {
  const Operation* call;
  Nanoseconds since;

  Nanoseconds waited() const { return call->ended - call->started; }
  Nanoseconds paused(PauseCause cause) const {
    Nanoseconds sum = 0;
    for (const Pause& pause : call->member->process->pauses) {
      if (pause.cause == cause) {
        sum += std::max<Nanoseconds>(
            std::min(pause.ended, call->called) - std::max(pause.began, since), 0);
      }
    }
    return sum;
  }
};
using Collectives = std::map<std::pair<CommunicatorIndex, std::uint64_t>, std::vector<Arrival>>;

// By how much a pause made one rank the last to come.
struct Delay {
  const Operation* call;
  Nanoseconds length;

  RankIndex rank() const { return call->member->rank; }
};

// From when on every rank's pauses and calls are listed.
Nanoseconds start_of_lists(const Job& job) {
  Nanoseconds start = 0;
  for (const Rank& rank : job.ranks) {
    const Process& process = *rank.process;
    if (!process.pauses.empty() && process.pauses[0].serial > 1) {
      start = std::max(start, process.pauses[0].began);
    }
    const auto first = std::ranges::find_if(
        rank.operations, [&](const Operation& call) { return call.serial >= process.listed_from; });
    if (first != rank.operations.end()) start = std::max(start, first->called);
  }
  return start;
}

Collectives find_collectives(const Job& job, Nanoseconds start) {
  Collectives collectives;
  for (const Rank& rank : job.ranks) {
    Nanoseconds previous = 0;
    for (const Operation& call : rank.operations) {
      if (!synchronizes(call.function) || call.started == 0 || call.ended == 0) continue;
      const Nanoseconds since = std::exchange(previous, call.called);
      if (since >= start && call.sequence != 0) {
        collectives[{call.communicator, call.sequence}].push_back({&call, since});
      }
    }
  }
  std::erase_if(collectives, [](const auto& entry) { return entry.second.size() < 2; });
  return collectives;
}

// In the order of time. The last to come waits least, which needs no common clock.
std::vector<Delay> find_delays(const Collectives& collectives, PauseCause cause) {
  std::vector<Delay> delays;
  for (const auto& [key, arrivals] : collectives) {
    const Arrival& last = *std::ranges::min_element(arrivals, {}, &Arrival::waited);
    const Nanoseconds paused = last.paused(cause);
    if (paused < kShortestDelay) continue;
    std::vector<Nanoseconds> waits;
    std::vector<Nanoseconds> pauses;
    for (const Arrival& other : arrivals) {
      if (&other == &last) continue;
      waits.push_back(other.waited());
      pauses.push_back(other.paused(cause));
    }
    const Nanoseconds usual = median(pauses);
    const Nanoseconds length = std::min(median(waits) - last.waited(), paused - usual);
    if (length >= kShortestDelay && paused > 2 * usual) delays.push_back({last.call, length});
  }
  std::ranges::sort(delays, {}, [](const Delay& each) { return each.call->called; });
  return delays;
}

// Delays in different groups at one time cost the job only once.
PauseCost cost_of(PauseCause cause, const std::vector<Delay>& delays) {
  PauseCost cost{cause, 0, static_cast<int>(delays.size()), 0};
  std::vector<Nanoseconds> lengths;
  Nanoseconds previous = 0;
  for (const Delay& delay : delays) {
    cost.lost +=
        std::min(delay.length, delay.call->called - std::exchange(previous, delay.call->called));
    lengths.push_back(delay.length);
  }
  cost.typical = lengths.empty() ? 0 : median(lengths);
  return cost;
}

const char* advice_against(PauseCause cause) {
  return entry_for(std::array{"call gc.disable(), and gc.collect() on all ranks at the same step; "
                              "gc.freeze() after the set-up shortens it",
                              "give the DataLoader more workers or a larger prefetch_factor, and "
                              "look for slow samples or storage",
                              "run with TORCH_LOGS=recompiles to see which guard fails, and mark "
                              "shapes that vary as dynamic"},
                   cause);
}

Finding report_pauses(const Job& job, const std::vector<Delay>& delays, const PauseCost& cost,
                      Nanoseconds start, Nanoseconds end) {
  Finding finding;
  for (const Delay& delay : delays) finding.culprits.push_back(delay.rank());
  sort_unique(finding.culprits);
  finding.call = refer_to(*delays.back().call);
  Slowness& slowness = finding.slowness.emplace();
  slowness.gain = static_cast<double>(cost.lost) / static_cast<double>(end - start);
  slowness.saved = cost.lost;
  slowness.since = start;
  slowness.until = end;
  slowness.latest = delays.back().rank();
  slowness.pauses = {cost};
  conclude(job, finding, rule("late-by-pauses"),
           fmt::format("{} {} late, because of {}", introduce(job, finding.culprits),
                       inflect(finding.culprits, "is now and then", "take turns at being"),
                       describe(cost.cause)),
           advice_against(cost.cause));
  finding.basis = {
      fmt::format("{} times in {}, the last rank to come to a collective had just paused for more "
                  "than twice as long as the others",
                  cost.count, describe_duration(end - start))};
  return finding;
}

}  // namespace

void explain_by_pauses(const Job& job, std::vector<Finding>& findings) {
  if (std::ranges::all_of(job.processes, [](const auto& each) { return each->pauses.empty(); })) {
    return;
  }
  const Nanoseconds start = start_of_lists(job);
  const Collectives collectives = find_collectives(job, start);
  Nanoseconds end = start;
  for (const auto& [key, arrivals] : collectives) end = std::max(end, arrivals[0].call->ended);
  if (end == start) return;
  const auto share = [&](const PauseCost& cost) {
    return static_cast<double>(cost.lost) / static_cast<double>(end - start);
  };

  for (const PauseCause cause :
       {PauseCause::kGarbageCollection, PauseCause::kDataLoader, PauseCause::kCompilation}) {
    const std::vector<Delay> delays = find_delays(collectives, cause);
    const PauseCost whole = cost_of(cause, delays);
    const auto has_cause = [&](const Finding& finding) {
      return std::ranges::count(finding.slowness->pauses, cause, &PauseCost::cause) > 0;
    };
    Nanoseconds explained = 0;
    for (Finding& finding : findings) {
      std::vector<Delay> own;
      std::ranges::copy_if(delays, std::back_inserter(own), [&](const Delay& each) {
        return std::ranges::binary_search(finding.culprits, each.rank());
      });
      const PauseCost cost = cost_of(cause, own);
      if (finding.kind == FindingKind::kSlowLink || cost.count < 2 ||
          share(cost) < finding.slowness->gain / 3) {
        continue;
      }
      finding.slowness->pauses.push_back(cost);
      finding.next = advice_against(cause);
      explained += cost.lost;
    }
    if (whole.count < kFewestPauses || whole.lost < kLeastLost ||
        share(whole) < kLeastPausedShare || explained > whole.lost / 4 * 3) {
      continue;
    }
    std::erase_if(findings, has_cause);
    findings.push_back(report_pauses(job, delays, whole, start, end));
  }
}

}  // namespace ringside
