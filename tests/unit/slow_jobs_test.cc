// Seeded jobs with noise and drifting clocks. SLOW_JOBS=N runs N in each of the first tests, from
// FIRST_SEED on, and they print their rates.
#include <fmt/format.h>
#include <gtest/gtest.h>

#include "analysis/slow/link_times.h"
#include "analysis/slow/statistics.h"
#include "base/environment.h"
#include "base/text.h"
#include "cli/verdicts/verdict.h"
#include "report/text.h"
#include "simulator/training_recorder.h"
#include "storage/changes.h"
#include "unit/judged_training.h"
#include "unit/mutation.h"
#include "unit/scripted_job.h"

namespace ringside::simulator {
namespace {

int count_of_slow_jobs() { return parse_integer<int>(variable("SLOW_JOBS")).value_or(100); }

int first_seed() { return parse_integer<int>(variable("FIRST_SEED")).value_or(0); }

std::string describe_training(const Training& job) {
  return fmt::format(
      "style {}, {}x{}x{} ranks, {} microbatches, {} layers, {} steps, jitter {}, trouble {} of "
      "{:.3f} "
      "on rank {} from step {}, every {}, chance {}",
      static_cast<int>(job.style), job.tensor, job.data, job.pipeline, job.microbatches, job.layers,
      job.steps, job.jitter, static_cast<int>(job.trouble), job.size, job.culprit, job.first_step,
      job.every, job.chance);
}

void size_trouble_to_cost(Training& training, double gain) {
  double low = 0.03;
  double high = training.trouble == Trouble::kSlowLink ? 512 : 8;
  while (high > low * 1.02) {
    training.size = std::sqrt(low * high);
    (true_gain(training) < gain ? low : high) = training.size;
  }
  training.size = high;
}

// Steady, from some step on, in every few steps, or at random.
Training random_straggler(Dice& dice) {
  Training training = random_training(dice);
  training.trouble =
      training.style == Style::kHalo || dice.toss() ? Trouble::kLateHost : Trouble::kSlowGpu;
  training.culprit = dice.between(0, training.ranks() - 1);
  switch (dice.between(0, 4)) {
    case 0: training.first_step = dice.between(5, training.steps / 2); break;
    case 1: training.every = dice.between(2, 6); break;
    case 2: training.chance = 0.3; break;
    default: break;
  }
  // It must also cost enough time to be reported.
  for (;; training.layer_time *= 2) {
    size_trouble_to_cost(training, 0.05);
    const TrainingRun run = run_training(training);
    if (run.end_of_step(training.steps - 1) - run.end_of_step(training.first_step) > 10 * kSecond) {
      return training;
    }
  }
}

TEST(SlowJobs, StragglersThatCostFivePerCentAreNamedFirst) {
  const int jobs = count_of_slow_jobs();
  int named = 0;
  std::vector<double> errors;
  for (int seed = first_seed(); seed < first_seed() + jobs; ++seed) {
    Dice dice(seed);
    const Training training = random_straggler(dice);
    const Judged judged(training);
    if (judged.first() == expected_of(training)) {
      named += 1;
      errors.push_back(std::abs(judged.slowness().gain / true_gain(training) - 1));
    } else {
      fmt::print("seed {}: {}: got '{}'\n", seed, describe_training(training), judged.first());
    }
  }
  ASSERT_GT(named, 0);
  fmt::print(
      "{} of {} named first; the gain is off by {:.1f}% of itself (median), {:.1f}% (9th decile)\n",
      named, jobs, 100 * median(errors), 100 * quantile(errors, 0.9));
  EXPECT_GE(named, jobs * 99 / 100);
  EXPECT_LT(median(errors), 0.1);
}

TEST(SlowJobs, HealthyJobsHaveNoFinding) {
  const int jobs = count_of_slow_jobs();
  int accused = 0;
  for (int seed = 0; seed < jobs; ++seed) {
    Dice dice(1'000'000 + first_seed() + seed);
    const Training training = random_training(dice);
    const Judged judged(training);
    if (judged.findings().empty()) continue;
    accused += 1;
    fmt::print("seed {}: {}\n{}", seed, describe_training(training),
               verdict_as_text(judged.verdict));
  }
  fmt::print("{} of {} have a finding\n", accused, jobs);
  EXPECT_LE(accused, jobs / 1000);
}

// Ranks then see only the calls that cross the network, and not all of them the same ones.
TEST(SlowJobs, WithoutKernelEventsNoInnocentRankIsNamed) {
  const int jobs = count_of_slow_jobs() / 2;
  int named = 0;
  for (int seed = first_seed(); seed < first_seed() + jobs; ++seed) {
    Dice dice(seed);
    Training training = random_straggler(dice);
    training.proxy_events = true;
    training.kernel_events = false;
    const Judged judged(training);
    named += judged.findings().empty() ? 0 : 1;
    for (const Finding& finding : judged.findings()) {
      EXPECT_EQ(judged.verdict.job->numbers_of(finding.culprits), std::vector{training.culprit})
          << seed << ": " << describe_training(training) << "\n"
          << finding.summary;
    }
  }
  fmt::print("{} of {} named\n", named, jobs);
  EXPECT_GT(named, jobs / 4);
}

TEST(SlowJobs, ASlowLinkIsNamedByItsSender) {
  for (int seed = 0; seed < count_of_slow_jobs() / 10; ++seed) {
    Dice dice(seed);
    Training training = random_training(dice);
    if (training.style == Style::kHalo) continue;
    training.ranks_per_host = 1;
    training.proxy_events = true;
    training.trouble = Trouble::kSlowLink;
    training.culprit = dice.between(0, training.ranks() - 1);
    size_trouble_to_cost(training, 0.2);
    const Judged judged(training);
    ASSERT_EQ(judged.first(), expected_of(training)) << seed << ": " << describe_training(training);
    EXPECT_GT(judged.slowness().gain, 0.15) << seed;
    EXPECT_LT(judged.slowness().gain, judged.slowness().is_bound ? 1 : 0.25) << seed;
  }
}

// One host sends to four ranks of another. What goes to rank 4 takes ten times as long, unless it
// is from `last_to_come`.
std::size_t count_slow_paths(bool with_pxn, int last_to_come) {
  Recording recording = record_training({.data = 8, .ranks_per_host = 4, .proxy_events = false});
  std::map<int, std::pair<std::uint64_t, ProcessLog*>> by_rank;
  for (Folder& folder : recording.folders) {
    for (auto& [id, log] : folder.log.processes) by_rank[log.communicators[0].rank] = {id, &log};
  }
  const auto add_link = [&](int runner, int own, int peer, Nanoseconds time) {
    LinkRecord link{.origin = tag_of(by_rank.at(own).first),
                    .peer = peer,
                    .is_send = static_cast<Flag>(own < peer),
                    .bytes = 1 << 20,
                    .call_bytes = 1 << 20,
                    .function = own < peer ? Function::kSend : Function::kRecv,
                    .operations = 5};
    link.times.fill(time);
    by_rank.at(runner).second->links.put(link);
  };
  for (int sender = 0; sender < 4; ++sender) {
    for (int receiver = 4; receiver < 8; ++receiver) {
      const Nanoseconds time = (receiver == 4 ? 100 : 10) * kMillisecond;
      add_link(with_pxn ? receiver - 4 : sender, sender, receiver,
               sender == last_to_come ? 10 * kMillisecond : time);
      add_link(receiver, receiver, sender, time);
    }
  }
  return find_slow_paths(Timing(build_attempts(std::move(recording)).jobs.at(0))).size();
}

TEST(SlowJobs, SendsThatWaitForAnotherOnTheirConnectionAreNoSlowLink) {
  EXPECT_EQ(count_slow_paths(true, 3), 0U);
  EXPECT_EQ(count_slow_paths(true, -1), 4U);
  EXPECT_EQ(count_slow_paths(false, 3), 3U);
}

TEST(SlowJobs, WithPxnTheSlowAdapterIsThatOfTheRankWhoseProxySends) {
  const Training training{
      .data = 8, .ranks_per_host = 2, .trouble = Trouble::kSlowLink, .culprit = 3, .size = 20};
  const Judged judged(training, [](Recording& recording) {
    std::map<int, ProcessLog*> by_pid;
    for (auto& [id, log] : recording.folders.at(1).log.processes) by_pid[log.identity.pid] = &log;
    by_pid.at(1003)->links.erase_if([&](const LinkRecord& link) {
      if (link.is_send != 0) by_pid.at(1002)->links.put(link);
      return link.is_send != 0;
    });
  });
  ASSERT_EQ(judged.first(), "slow-link rank 3");
  EXPECT_EQ(judged.findings()[0].next,
            "check the adapter, cable and switch port of rank 2, which sends for rank 3 (PXN), "
            "then those of rank 4");
}

TEST(SlowJobs, WithoutProxiesASlowCommunicatorIsNamedAndNoRank) {
  const Judged judged({.tensor = 4,
                       .data = 4,
                       .ranks_per_host = 4,
                       .proxy_events = false,
                       .trouble = Trouble::kSlowLink,
                       .culprit = 9,
                       .size = 4});
  const auto is_of_its_host = [](const Finding& finding) {
    return finding.kind == FindingKind::kSlowLink && finding.culprits.empty() &&
           std::count(finding.suspects.begin(), finding.suspects.end(), 9) == 1;
  };
  ASSERT_EQ(judged.findings().size(), 1U);
  EXPECT_TRUE(is_of_its_host(judged.findings()[0])) << verdict_as_text(judged.verdict);
}

TEST(SlowJobs, ASlowNodeIsOneFindingWithoutItsVictims) {
  const Training training{.tensor = 8,
                          .data = 2,
                          .pipeline = 3,
                          .steps = 20,
                          .trouble = Trouble::kSlowGpu,
                          .culprit = 24,
                          .culprits = 8,
                          .size = 0.6};
  const Judged judged(training);
  EXPECT_EQ(judged.first(), "late-gpu ranks 24-31");
  EXPECT_EQ(judged.findings().size(), 1U);
  EXPECT_NEAR(judged.slowness().gain / true_gain(training), 1, 0.1);
}

TEST(SlowJobs, AnInnerStageOfALonePipelineIsComparedWithTheOthers) {
  Training training{.data = 1,
                    .pipeline = 6,
                    .microbatches = 4,
                    .last_stage_extra = 0.3,
                    .culprit = 2,
                    .size = 1};
  EXPECT_EQ(Judged(training).first(), "");
  training.trouble = Trouble::kSlowGpu;
  EXPECT_EQ(Judged(training).first(), "late-gpu rank 2");
}

TEST(SlowJobs, ADelayCountsOnceHoweverManyBucketsWaitForIt) {
  for (const double size : {0.06, 0.5}) {
    const Training training{.style = Style::kOverlapped,
                            .microbatches = 4,
                            .layers = 4,
                            .spread = 0,
                            .trouble = Trouble::kLateHost,
                            .size = size};
    const double gain = true_gain(training);
    EXPECT_NEAR(Judged(training).slowness().gain, gain, std::max(gain / 10, 0.01)) << size;
  }
}

TEST(SlowJobs, ARareCallDoesNotHideARecentStraggler) {
  // All in the window, and mostly beyond it.
  for (const int log_every : {15, 200}) {
    const Judged judged({.steps = 8,
                         .log_every = log_every,
                         .pause_chance = 0,
                         .trouble = Trouble::kSlowGpu,
                         .size = 1,
                         .first_step = 5});
    EXPECT_EQ(judged.first(), "late-gpu rank 1") << log_every;
  }
}

TEST(SlowJobs, AMissingNodeDoesNotMakeStagesAlike) {
  for (int missing = 0; missing < 8; ++missing) {
    Recording recording =
        record_training({.data = 2, .pipeline = 4, .microbatches = 8, .ranks_per_host = 1});
    recording.folders.erase(recording.folders.begin() + missing);
    const Attempts attempts = build_attempts(std::move(recording));
    const Verdict verdict = choose_verdict(attempts, 0);
    EXPECT_TRUE(verdict.diagnosis.findings.empty()) << verdict_as_text(verdict);
    EXPECT_FALSE(verdict.diagnosis.breakdown.was_compared);
  }
}

TEST(SlowJobs, ASlowNodeThatIsAWholeInnerStageIsFound) {
  EXPECT_EQ(Judged({.tensor = 8,
                    .data = 1,
                    .pipeline = 4,
                    .steps = 20,
                    .trouble = Trouble::kSlowGpu,
                    .culprit = 8,
                    .culprits = 8,
                    .size = 0.6})
                .first(),
            "late-gpu ranks 8-15");
}

TEST(SlowJobs, AStragglerThatOtherDelaysHideGetsANote) {
  const Training training{
      .data = 64, .steps = 60, .pause_chance = 0.04, .trouble = Trouble::kLateHost, .size = 0.15};
  ASSERT_LT(true_gain(training), 0.025);
  const Judged judged(training);
  EXPECT_EQ(judged.first(), "");
  ASSERT_EQ(judged.verdict.diagnosis.notes.size(), 1U);
  EXPECT_TRUE(judged.verdict.diagnosis.notes[0].starts_with("rank 1 "));
}

TEST(SlowJobs, WarmingUpIsNoFinding) {
  EXPECT_EQ(Judged({.trouble = Trouble::kLateHost, .size = 3, .last_step = 9}).first(), "");
}

TEST(SlowJobs, TheOnsetIsKnownLongAfterItsCallsHaveLeftTheWindow) {
  for (const int every : {1, 20}) {
    const Training training{.tensor = 2,
                            .data = 2,
                            .steps = 3000,
                            .ranks_per_host = 2,
                            .trouble = Trouble::kLateHost,
                            .size = 0.2 * every,
                            .first_step = 1000,
                            .every = every};
    const Judged judged(training);
    ASSERT_EQ(judged.first(), "late-host rank 1");
    const auto run = run_training(training);
    const double length = to_seconds(run.end_of_step(training.steps - 1) - kTrainingStart);
    EXPECT_TRUE(judged.slowness().began_later);
    EXPECT_NEAR(to_seconds(judged.slowness().since - judged.verdict.job->started),
                to_seconds(run.end_of_step(999) - kTrainingStart), length / 30);
    EXPECT_NEAR(judged.slowness().gain / true_gain(training), 1, 0.2);
  }
}

TEST(SlowJobs, ASpellThatIsOverIsFoundInTheMilestones) {
  const Judged judged({.steps = 2000,
                       .trouble = Trouble::kSlowGpu,
                       .size = 1,
                       .first_step = 800,
                       .last_step = 1200});
  ASSERT_EQ(judged.first(), "late-gpu rank 1");
  EXPECT_TRUE(judged.slowness().is_over);
  EXPECT_TRUE(judged.slowness().is_bound);
}

TEST(SlowJobs, WaitingAndMovingAreToldApartAcrossClocks) {
  const Training training{.data = 4,
                          .steps = 300,
                          .ranks_per_host = 1,
                          .jitter = 0,
                          .imbalance = 0,
                          .spread = 0,
                          .pause_chance = 0,
                          .most_drift = 200e-6,
                          .trouble = Trouble::kLateHost};
  const Judged judged(training);
  const TimeBreakdown& breakdown = judged.verdict.diagnosis.breakdown;
  const CallTimes& most = breakdown.calls.at(0);
  ASSERT_EQ(most.function, Function::kReduceScatter);
  const auto calls = static_cast<double>(most.calls);
  // Three of four ranks wait for half of the 67.5 ms of work in a step.
  EXPECT_NEAR(to_seconds(most.waiting) / calls, 0.75 * 0.0675 / 2, 0.0002);
  EXPECT_NEAR(to_seconds(most.moving) / calls, 64.0 * kMebibyte / 25e9, 0.0003);
  EXPECT_LT(breakdown.ranks[1].waiting, breakdown.ranks[0].waiting / 100);
}

// Rank 0 is late for a broadcast whose end is not seen, rank 1 waits in it, and then all four meet.
TEST(SlowJobs, WaitingInACallWhoseEndIsNotSeenIsNoOwnTime) {
  // In the window, and as a spell that only the milestones have.
  for (const auto& [late_from, late_until, steps] : {std::tuple(0, 40, 40), {1500, 2200, 3000}}) {
    Recording recording;
    AgentLog& log = recording.folders.emplace_back().log;
    for (int rank = 0; rank < 4; ++rank) {
      now = kSecond;
      SimulatedProcess process(identity_of(rank));
      const Handle world = process.join(1, rank, 4);
      const Handle pair = process.join(2 + rank / 2, rank % 2, 2);
      probe::CallRecorder& calls = process.calls();
      const auto launch = [&](Handle communicator, Function function) {
        return calls.launch(communicator, {}, calls.begin_group(),
                            {function, DataType::kFloat32, Reduction::kUnknown, 0, 1024}, {});
      };
      for (int step = 0; step < steps; ++step) {
        const Nanoseconds delay = step >= late_from && step < late_until ? 50 * kMillisecond : 0;
        const Nanoseconds began = now;
        now += 10 * kMillisecond + (rank == 0 ? delay : 0);
        process.set_kernel_events(false);
        launch(pair, Function::kBroadcast);
        process.set_kernel_events(true);
        now += kMillisecond + (rank == 1 ? delay : 0);
        const Handle kernel = calls.start_kernel(launch(world, Function::kAllReduce), 0);
        now = began + 12 * kMillisecond + delay;
        calls.end_kernel(kernel);
        if (step % 100 == 0) process.read();
      }
      log.processes[process.ring().identity.process_id] = process.read();
    }
    const Attempts attempts = build_attempts(std::move(recording));
    const std::vector<Finding> findings = choose_verdict(attempts, 0).diagnosis.findings;
    ASSERT_EQ(findings.size(), 1U) << steps;
    EXPECT_EQ(findings[0].culprits, std::vector{0}) << steps;
  }
}

}  // namespace
}  // namespace ringside::simulator
