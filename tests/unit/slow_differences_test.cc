// What a straggler's profile shows that the profiles of the other ranks do not.
#include <fmt/format.h>
#include <gtest/gtest.h>

#include "base/types/device_metrics.h"
#include "report/text.h"
#include "storage/changes.h"
#include "storage/segment_file.h"
#include "unit/judged_training.h"
#include "unit/mutation.h"

namespace ringside::simulator {
namespace {

// Four ranks on two hosts, of which rank 1 is late from half-way on, and a profile to go with them.
class ProfiledJob {
 public:
  static constexpr int kOnset = 20;

  explicit ProfiledJob(Trouble trouble)
      : training{.ranks_per_host = 2, .most_drift = 0, .trouble = trouble, .first_step = kOnset},
        run(run_training(training)) {
    for (int rank = 0; rank < training.ranks(); ++rank) {
      ProcessRow& row = batch_of(rank).processes.emplace_back();
      row.id = rank + 1;
      row.pid = 1000 + rank;
      row.started = kTrainingStart;
    }
  }

  // Each changes at the onset, on the culprit alone.
  void add_run_queue_wait(double usual, double late) {
    for (int rank = 0; rank < training.ranks(); ++rank) {
      const double rate = rank == training.culprit ? late : usual;
      const double before = usual * to_seconds(onset() - kTrainingStart);
      const Nanoseconds end = run.end_of_step(training.steps - 1);
      const auto add = [&](Nanoseconds time, double seconds) {
        add_point(rank, {.process = rank + 1U, .is_total = 1, .time = time}, metric::kRunQueueWait,
                  seconds);
      };
      add(kTrainingStart, 0);
      add(onset(), before);
      add(end, before + rate * to_seconds(end - onset()));
    }
  }
  void add_measure(DeviceMeasure measure, double usual, double late) {
    for (int rank = 0; rank < training.ranks(); ++rank) {
      const std::string name =
          name_device_series(fmt::format("0000:{}0:00.0", 1 + rank % 2), measure);
      add_point(rank, {.time = kTrainingStart}, name, usual);
      if (rank == training.culprit) add_point(rank, {.time = onset()}, name, late);
    }
  }
  void add_kernel(int rank, std::string_view name, Nanoseconds begin, Nanoseconds end) {
    const std::uint32_t text = add_text(rank, name);
    batch_of(rank).gpu_activities.push_back(
        {rank + 1U, 0, text, {.kind = gpu::ActivityKind::kKernel, .begin = begin, .end = end}});
  }

  // Returns the verdict as text.
  std::string judge() {
    const ScratchDirectory scratch;
    const Judged judged(training, [&](Recording& recording) {
      for (std::size_t host = 0; host < batches_.size(); ++host) {
        const Path folder = recording.folders[host].path = scratch.path() / std::to_string(host);
        create_private_directory(folder);
        batches_[host].status.until = recording.folders[host].log.agent.heartbeat;
        append_segment(numbered_file(folder, kProfilePrefix, 1), encode_batch(batches_[host]));
      }
    });
    EXPECT_EQ(judged.first(), expected_of(training));
    differences = judged.slowness().differences;
    return verdict_as_text(judged.verdict);
  }

  Training training;
  TrainingRun run;
  std::vector<ProfileDifference> differences;

 private:
  Nanoseconds onset() const { return run.end_of_step(kOnset - 1); }
  ProfileBatch& batch_of(int rank) { return batches_.at(rank / training.ranks_per_host); }
  std::uint32_t add_text(int rank, std::string_view text) {
    batch_of(rank).texts.push_back({std::string(text)});
    return static_cast<std::uint32_t>(batch_of(rank).texts.size());
  }
  void add_point(int rank, PointRow point, std::string_view name, double value) {
    point.name = add_text(rank, name);
    point.value = std::bit_cast<std::uint64_t>(value);
    batch_of(rank).points.push_back(point);
  }

  std::array<ProfileBatch, 2> batches_;
};

TEST(SlowDifferences, WaitingForACoreIsShownOnlyWhereItExceedsThatOfLikeRanks) {
  for (const auto& [usual, late] : {std::pair(0.02, 0.3), {0.5, 3}, {0.3, 0.31}}) {
    ProfiledJob job(Trouble::kLateHost);
    job.add_run_queue_wait(usual, late);
    const std::string text = job.judge();
    ASSERT_EQ(job.differences.size(), late - usual > 0.1 ? 1U : 0U) << usual << "\n" << text;
    if (job.differences.empty()) continue;
    EXPECT_EQ(job.differences[0].kind, "run-queue");
    EXPECT_NEAR(job.differences[0].own, late, late / 20);
    EXPECT_NEAR(job.differences[0].usual, usual, 0.001);
    EXPECT_NE(text.find("the threads of rank 1 spent"), std::string::npos) << text;
  }
}

TEST(SlowDifferences, AThrottledGpuIsShownWithItsCauseAndClock) {
  ProfiledJob job(Trouble::kSlowGpu);
  job.add_measure(DeviceMeasure::kHeatThrottling, 0, 80);
  job.add_measure(DeviceMeasure::kPowerThrottling, 60, 65);
  job.add_measure(DeviceMeasure::kClock, 1.8e9, 1.2e9);
  const std::string text = job.judge();
  ASSERT_EQ(job.differences.size(), 2U) << text;
  EXPECT_EQ(job.differences[0].what, "throttled by heat");
  EXPECT_NEAR(job.differences[0].own, 0.8, 0.04);
  EXPECT_EQ(job.differences[0].usual, 0);
  EXPECT_EQ(job.differences[1].kind, "clock");
  EXPECT_NEAR(job.differences[1].own, 1.2 / 1.8, 0.02);
}

TEST(SlowDifferences, TheKernelThatTakesLongerIsNamed) {
  ProfiledJob job(Trouble::kSlowGpu);
  for (int rank = 0; rank < job.training.ranks(); ++rank) {
    Nanoseconds free_since = kTrainingStart;
    for (const CallTime& call : job.run.times[rank]) {
      const Nanoseconds middle = std::min(free_since + kMillisecond, call.begin);
      job.add_kernel(rank, "softmax", free_since, middle);
      job.add_kernel(rank, "gemm", middle, call.begin);
      job.add_kernel(rank, "ncclDevKernel_AllReduce", call.begin, call.end);
      free_since = call.end;
    }
  }
  const std::string text = job.judge();
  ASSERT_EQ(job.differences.size(), 1U) << text;
  EXPECT_EQ(job.differences[0].kind + " " + job.differences[0].what, "kernel gemm");
  EXPECT_NEAR(job.differences[0].own / job.differences[0].usual, 1.5, 0.1);
  EXPECT_EQ(text.find("--trace"), std::string::npos) << text;
}

TEST(SlowDifferences, TheLibrarysKernelsAreNoCause) {
  for (const char* name : {"ncclDevKernel_Generic", "rccl_main_kernel<1>", "mscclKernel_Sum"}) {
    ProfiledJob job(Trouble::kSlowGpu);
    job.add_kernel(1, name, kTrainingStart, job.run.end_of_step(job.training.steps - 1));
    job.judge();
    EXPECT_TRUE(job.differences.empty()) << name;
  }
}

}  // namespace
}  // namespace ringside::simulator
