// Seeded jobs with planted faults. SIMULATED_JOBS=N runs N of each kind.
#include <gtest/gtest.h>

#include <algorithm>
#include <numeric>

#include "base/environment.h"
#include "base/text.h"
#include "cli/verdicts/verdict.h"
#include "report/text.h"
#include "simulator/simulation.h"

namespace ringside::simulator {
namespace {

int jobs_of_each_kind() { return parse_integer<int>(variable("SIMULATED_JOBS")).value_or(100); }

// A finding's kind and culprits.
using Charge = std::pair<std::string, std::vector<int>>;

// What `why` says of a recording.
struct Answer {
  std::vector<Charge> charges;
  std::vector<int> missing_ranks;
  bool cannot_tell = false;
  std::string text;
};

Answer ask_why(Recording recording) {
  const Attempts attempts = build_attempts(std::move(recording));
  if (attempts.jobs.size() != 1) throw std::runtime_error("the job is not one attempt");
  const Verdict verdict = choose_verdict(attempts, 0);
  Answer answer{{}, verdict.job->missing_ranks, verdict.cannot_tell(), verdict_as_text(verdict)};
  for (const Finding& finding : verdict.diagnosis.findings) {
    answer.charges.emplace_back(name_of(finding.kind), finding.culprit_numbers(*verdict.job));
  }
  return answer;
}

std::string describe(const Scenario& scenario, int seed) {
  return "seed " + std::to_string(seed) + ", " + std::to_string(scenario.rank_count()) +
         " ranks, culprit " + std::to_string(scenario.culprit) + ", aftermath " +
         std::to_string(static_cast<int>(scenario.aftermath)) +
         (scenario.proxy_events ? ", proxies" : "") + (scenario.kernel_events ? ", kernels" : "");
}

// In so short a ring, the rank that left a call out can be blocked in its very next one. It may
// then just as well have swapped the two.
bool is_true_cycle(const Scenario& scenario, const Answer& answer) {
  return (scenario.fault == Fault::kUnmatchedSendInShift ||
          scenario.fault == Fault::kUnmatchedReceiveInShift) &&
         scenario.rank_count() <= 3 && answer.charges.size() == 1 &&
         answer.charges[0].first == "deadlock" &&
         std::ranges::count(answer.charges[0].second, scenario.culprit) == 1;
}

bool is_planted_verdict(const Scenario& scenario, const Answer& answer) {
  if (is_true_cycle(scenario, answer)) return true;
  if (!scenario.expected_kind.empty()) {
    return answer.charges ==
           std::vector<Charge>{{scenario.expected_kind, scenario.expected_culprits}};
  }
  // A job that is killed early may have been slow for too few steps to tell.
  const Charge slow{scenario.culprit % 2 == 0 ? "late-host" : "late-gpu", {scenario.culprit}};
  return answer.charges.empty() ||
         (scenario.fault == Fault::kSlowAndKilledAtOnce && answer.charges == std::vector{slow});
}

std::vector<int> without(const std::vector<int>& ranks, const std::vector<int>& lost) {
  std::vector<int> rest;
  std::ranges::set_difference(ranks, lost, std::back_inserter(rest));
  return rest;
}

// Returns its ranks.
std::vector<int> lose_a_node(const Scenario& scenario, Recording& recording, Dice& dice) {
  const int node = dice.between(0, static_cast<int>(recording.folders.size()) - 1);
  recording.folders.erase(recording.folders.begin() + node);
  const int first = node * scenario.ranks_per_host;
  std::vector<int> ranks(std::min(scenario.ranks_per_host, scenario.rank_count() - first));
  std::iota(ranks.begin(), ranks.end(), first);
  return ranks;
}

// Of a communicator's ranks two are left, and so no minority.
bool is_tie(const Scenario& scenario, const std::vector<int>& lost, const Charge& charge) {
  const auto are_left_of = [&](const std::vector<int>& members) {
    return without(members, lost) == charge.second;
  };
  return charge.first == "mismatch" && charge.second.size() == 2 &&
         std::ranges::count(charge.second, scenario.culprit) == 1 &&
         std::ranges::any_of(scenario.communicators, are_left_of);
}

class SimulatedJobs : public testing::TestWithParam<Recipe> {};

TEST_P(SimulatedJobs, GetThePlantedVerdictAndNoOther) {
  for (int seed = 0; seed < jobs_of_each_kind(); ++seed) {
    Dice dice(seed);
    const Scenario scenario = make_scenario(GetParam(), dice);
    SCOPED_TRACE(describe(scenario, seed));
    const Answer answer = ask_why(simulate(scenario, dice));
    EXPECT_TRUE(is_planted_verdict(scenario, answer)) << answer.text;
    EXPECT_FALSE(answer.cannot_tell) << answer.text;
  }
}

// Whichever node's data is lost, nobody innocent is named, and the gap is pointed out.
TEST_P(SimulatedJobs, AccuseNobodyElseWhenANodeIsMissing) {
  int with_culprits = 0;
  int still_right = 0;
  for (int seed = 0, judged = 0; judged < jobs_of_each_kind() / 2; ++seed) {
    Dice dice(seed);
    const Scenario scenario = make_scenario(GetParam(), dice);
    // With few ranks, losing some changes who the minority is.
    if (scenario.rank_count() - scenario.ranks_per_host < 3) continue;
    ++judged;
    SCOPED_TRACE(describe(scenario, seed));
    Recording recording = simulate(scenario, dice);
    const std::vector<int> lost = lose_a_node(scenario, recording, dice);
    const Answer answer = ask_why(std::move(recording));
    SCOPED_TRACE(answer.text);
    EXPECT_EQ(answer.missing_ranks, lost);
    EXPECT_TRUE(answer.cannot_tell || !answer.charges.empty());

    const std::vector<int> guilty = without(scenario.expected_culprits, lost);
    const bool is_right = is_planted_verdict(scenario, answer);
    with_culprits += guilty == scenario.expected_culprits ? 1 : 0;
    still_right += is_right ? 1 : 0;
    if (scenario.expected_kind.empty()) {
      EXPECT_TRUE(is_right);
      continue;
    }
    for (const Charge& charge : answer.charges) {
      EXPECT_TRUE(std::ranges::includes(guilty, charge.second) || is_tie(scenario, lost, charge));
    }
  }
  // Naming nobody is not enough, though the lost ranks may be the only ones that wait for a
  // culprit.
  EXPECT_GE(still_right, with_culprits / 4);
}

std::string name_of_recipe(const testing::TestParamInfo<Recipe>& info) {
  std::string name = info.param.name;
  std::ranges::replace(name, '-', '_');
  return name;
}

INSTANTIATE_TEST_SUITE_P(Faults, SimulatedJobs, testing::ValuesIn(recipes()), name_of_recipe);

}  // namespace
}  // namespace ringside::simulator
