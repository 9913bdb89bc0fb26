#include "report/profile/baseline.h"

#include <fmt/format.h>

#include <cmath>

#include "report/lists.h"
#include "report/profile/brief.h"

namespace ringside {
namespace {

// A change is noise unless it passes all of these.
constexpr double kLeastRatio = 0.1;
constexpr double kLeastShare = 0.02;
// A few chance pauses of any rank add to the waiting of all.
constexpr double kLeastShareOfWaiting = 0.04;
constexpr double kLeastErrors = 3;
constexpr double kLeastStepRatio = 0.03;
// Only what happens this often in both runs is used to tell how much work each did.
constexpr double kFewestRepeats = 5;

bool differ(double before, double after) {
  return std::abs(after - before) > kLeastRatio * std::max(before, after);
}

// The time that one rank spent on something in the whole run.
struct Spent {
  double seconds = 0;
  // 0 if the time comes from samples.
  double visits = 0;
  // The standard error of `seconds`.
  double error = 0;
};
// By kind and name.
using Spending = std::map<std::pair<std::string, std::string>, Spent>;

double ranks_in(const Report& report) {
  std::set<int> ranks;
  for (const TimelineProcess* process : report.summary.processes) {
    if (process->rank) ranks.insert(*process->rank);
  }
  return static_cast<double>(std::max<std::size_t>(ranks.size(), 1));
}

Spending spending_of(const ComparedRun& run) {
  const Summary& summary = run.report.summary;
  const double ranks = ranks_in(run.report);
  Spending spending;
  const auto add_visits = [&](const char* kind, std::string_view name, const Durations& visits) {
    const auto count = static_cast<double>(visits.count);
    Spent& spent = spending[{kind, std::string(name)}];
    spent.seconds += to_seconds(visits.total) / ranks;
    spent.visits += count / ranks;
    spent.error += visits.deviation() / kSecond * std::sqrt(count) / ranks;
  };
  for (const CallTree* tree : {&summary.regions, &summary.ranges}) {
    for (const ProfileEntry& entry : flatten(tree->in_order())) {
      add_visits("region", summary.name_of(entry).label, entry.visits);
    }
  }
  for (const auto& [kind, group] : {std::pair("kernel", GpuTotals::Group::kKernels),
                                    std::pair("copy", GpuTotals::Group::kCopies)}) {
    for (const GpuTotals::Entry* entry : summary.gpu.by_time(group)) {
      add_visits(kind, entry->name, entry->times);
    }
  }
  const auto add_samples = [&](const char* kind, const auto& times, const Summary::Samples& all) {
    const double period = all.rate() > 0 ? 1 / all.rate() : 0;
    for (const auto& [name, time] : times) {
      spending[{kind, name}] = {to_seconds(time) / ranks, 0,
                                std::sqrt(to_seconds(time) * period) / ranks};
    }
  };
  add_samples("running", run.profiles.running_in, summary.running);
  add_samples("blocked", run.profiles.blocked_in, summary.blocked);
  return spending;
}

// How often a rank made each kind of call, in the whole attempt.
std::map<std::pair<std::string, Function>, double> calls_made_in(const Report& report) {
  std::map<std::pair<std::string, Function>, double> made;
  const double ranks = ranks_in(report);
  for (const FunctionTotal& total : report.calls) {
    made[{report.families.of(*total.communicator).stem, total.function}] +=
        static_cast<double>(total.calls) / ranks;
  }
  return made;
}

class Comparer {
 public:
  Comparer(const ComparedRun& before, const ComparedRun& after, RunComparison& comparison)
      : before_(before.report),
        after_(after.report),
        spent_before_(spending_of(before)),
        spent_after_(spending_of(after)),
        comparison_(comparison),
        work_(ratio_of_work()) {}

  void compare() {
    compare_steps();
    compare_calls();
    compare_spending();
    std::ranges::stable_sort(comparison_.changes, std::greater(),
                             [](const TimeChange& change) { return std::abs(change.share); });
    comparison_.new_findings = findings_only_in(after_, before_);
    comparison_.gone_findings = findings_only_in(before_, after_);
    for (const Report* run : {&before_, &after_}) {
      if (!run->verdict.cannot_tell()) continue;
      comparison_.new_findings = comparison_.gone_findings = {};
      comparison_.notes.push_back(fmt::format("findings are not compared, since in {} {}",
                                              run == &before_ ? "the baseline" : "this run",
                                              run->verdict.missing_data));
    }
    comparison_.setup = compare_setups(before_, after_);
  }

 private:
  // How many times the baseline's work this run did: the median over all that repeats in both.
  double ratio_of_work() const {
    std::vector<double> ratios;
    const auto add = [&](double before, double after) {
      if (std::min(before, after) >= kFewestRepeats) ratios.push_back(after / before);
    };
    for (const auto& [key, spent] : spent_after_) {
      if (spent_before_.contains(key)) add(spent_before_.at(key).visits, spent.visits);
    }
    auto made_before = calls_made_in(before_);
    for (const auto& [key, calls] : calls_made_in(after_)) add(made_before[key], calls);
    if (ratios.empty()) return 1;
    // With two ratios in the middle, take the value between them that is nearest to 1.
    std::ranges::sort(ratios);
    return std::clamp(1.0, ratios[(ratios.size() - 1) / 2], ratios[ratios.size() / 2]);
  }

  void compare_steps() {
    const Nanoseconds before = comparison_.step_before = before_.breakdown().step;
    const Nanoseconds after = comparison_.step_after = after_.breakdown().step;
    if (before == 0 || after == 0) {
      comparison_.summary =
          fmt::format("The run took {}, and the baseline {}.", brief_time(after_.duration()),
                      brief_time(before_.duration()));
      return;
    }
    const double change = to_seconds(after) / to_seconds(before) - 1;
    comparison_.summary =
        std::abs(change) < kLeastStepRatio
            ? fmt::format("A step takes {}, much as the baseline's {}.", brief_time(after),
                          brief_time(before))
            : fmt::format("A step takes {}, {:.0f}% {} than the baseline's {}.", brief_time(after),
                          100 * std::abs(change), change > 0 ? "more" : "less", brief_time(before));
  }

  void add(TimeChange change) {
    const double least = change.kind == "waiting" ? kLeastShareOfWaiting : kLeastShare;
    if (std::abs(change.share) >= least) comparison_.changes.push_back(std::move(change));
  }

  void compare_calls() {
    if (before_.call_groups.empty() != after_.call_groups.empty()) {
      comparison_.notes.emplace_back("only one of the runs has the times of its calls");
      return;
    }
    const Nanoseconds step = after_.breakdown().step;
    // Converts a share of the baseline's time to a share of this run's.
    const double rescale = step > 0 && before_.breakdown().step > 0
                               ? to_seconds(before_.breakdown().step) / to_seconds(step)
                               : 1;
    for (const auto& [old, now] : match_calls(before_, after_)) {
      const std::string name = now != nullptr ? after_.describe(*now) : before_.describe(*old);
      if (now == nullptr) {
        const double time = old->waiting + old->moving;
        add({"calls", name, time, {}, "a call", -time * old->weight * rescale});
      } else if (old == nullptr) {
        const double time = now->waiting + now->moving;
        add({"calls", name, {}, time, "a call", time * now->weight});
      } else {
        compare_pair(name, *old, *now);
      }
    }
  }

  void compare_pair(const std::string& name, const CallGroup& old, const CallGroup& now) {
    for (const auto& [kind, part] :
         {std::pair("waiting", &CallGroup::waiting), std::pair("moving", &CallGroup::moving)}) {
      if (differ(old.*part, now.*part)) {
        add({kind, name, old.*part, now.*part, "a call", (now.*part - old.*part) * now.weight});
      }
    }
    // The same call, made more or less often.
    const double old_rate = old.weight * to_seconds(before_.breakdown().step);
    const double rate = now.weight * to_seconds(after_.breakdown().step);
    if (old_rate > 0 && rate > 0 && differ(old_rate, rate) &&
        std::min(old.calls, now.calls) >= kFewestRepeats && differ(old.calls * work_, now.calls)) {
      const double time = old.waiting + old.moving;
      add({"calls", name, old_rate * time, rate * (now.waiting + now.moving), "a step",
           (rate - old_rate) * time / to_seconds(after_.breakdown().step)});
    }
  }

  static bool has_kind(const Spending& spending, const std::string& kind) {
    const auto first = spending.lower_bound({kind, ""});
    return first != spending.end() && first->first.first == kind;
  }

  void compare_spending() {
    Spending all = spent_after_;
    all.insert(spent_before_.begin(), spent_before_.end());
    std::set<std::string> one_sided;
    for (const auto& [key, unused] : all) {
      const std::string& kind = key.first;
      if (has_kind(spent_before_, kind) && has_kind(spent_after_, kind)) {
        compare_spent(key);
      } else {
        one_sided.insert(kind == "region"   ? "regions"
                         : kind == "kernel" ? "GPU kernels"
                         : kind == "copy"   ? "GPU copies"
                                            : "samples of " + kind + " threads");
      }
    }
    for (const std::string& what : one_sided) {
      comparison_.notes.push_back("only one of the runs has " + what);
    }
    if (differ(work_, 1) && !all.empty()) {
      comparison_.notes.push_back(fmt::format(
          "this run did {:.2g} times the baseline's work, to which the times of a rank are scaled",
          work_));
    }
  }

  void compare_spent(const Spending::key_type& key) {
    const bool was = spent_before_.contains(key);
    const bool is = spent_after_.contains(key);
    const Spent old = was ? spent_before_.at(key) : Spent();
    const Spent now = is ? spent_after_.at(key) : Spent();
    const auto is_explained_by = [&](double scale) {
      return !differ(old.seconds * scale, now.seconds) ||
             std::abs(now.seconds - old.seconds * scale) <
                 kLeastErrors * std::hypot(old.error * scale, now.error);
    };
    // Start-up is the same however long a run is, and the rest grows with the work.
    const bool is_counted = old.visits > 0 && now.visits > 0;
    const bool has_same_count =
        is_counted && (!differ(old.visits, now.visits) || !differ(old.visits * work_, now.visits));
    const double scale = has_same_count ? now.visits / old.visits : work_;
    if (is_explained_by(scale) || (!has_same_count && is_explained_by(1))) return;
    const double per = has_same_count ? now.visits : 1;
    add({key.first, key.second, was ? std::optional(old.seconds * scale / per) : std::nullopt,
         is ? std::optional(now.seconds / per) : std::nullopt,
         has_same_count ? "a visit" : "a rank",
         (now.seconds - old.seconds * scale) /
             to_seconds(std::max<Nanoseconds>(after_.duration(), 1))});
  }

  // Findings are the same if they are of one kind and blame the same ranks.
  static std::vector<const Finding*> findings_only_in(const Report& one, const Report& other) {
    std::set<std::pair<FindingKind, std::vector<int>>> others;
    for (const Finding& finding : other.verdict.diagnosis.findings) {
      others.emplace(finding.kind, finding.culprit_numbers(*other.verdict.job));
    }
    std::vector<const Finding*> only;
    for (const Finding& finding : one.verdict.diagnosis.findings) {
      if (!others.contains({finding.kind, finding.culprit_numbers(*one.verdict.job)})) {
        only.push_back(&finding);
      }
    }
    return only;
  }

  const Report& before_;
  const Report& after_;
  Spending spent_before_;
  Spending spent_after_;
  RunComparison& comparison_;
  double work_;
};

}  // namespace

std::vector<CallPair> match_calls(const Report& before, const Report& after) {
  auto pairs = transformed(after.call_groups, [](auto& now) { return CallPair(nullptr, &now); });
  auto unmatched = transformed(before.call_groups, [](const CallGroup& old) { return &old; });
  // In a job of another size the communicators differ in shape, and are matched by name alone.
  for (const bool needs_shape : {true, false}) {
    for (auto& pair : pairs) {
      if (pair.first != nullptr) continue;
      const CallGroup& now = *pair.second;
      const auto match = std::ranges::find_if(unmatched, [&](const auto* old) {
        return old->function == now.function && old->size_class == now.size_class &&
               (needs_shape ? old->family == now.family : old->family.stem == now.family.stem);
      });
      if (match == unmatched.end()) continue;
      pair.first = *match;
      unmatched.erase(match);
    }
  }
  for (const CallGroup* group : unmatched) pairs.emplace_back(group, nullptr);
  return pairs;
}

RunComparison compare_runs(const ComparedRun& before, const ComparedRun& after,
                           std::string recording) {
  RunComparison comparison;
  comparison.recording = std::move(recording);
  Comparer(before, after, comparison).compare();
  return comparison;
}

}  // namespace ringside
