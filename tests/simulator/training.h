// Seeded jobs with realistic timing: noise, pauses, uneven stages and drifting clocks, and perhaps
// one fault. Times are worked out apart from the diagnosis, with hosts, streams and overlap.
#pragma once

#include <vector>

#include "simulator/scenario.h"

namespace ringside::simulator {

enum class Style : std::uint8_t {
  // Tensor, pipeline and data parallel; the GPU waits for each call.
  kBlocking,
  // Data parallel, with buckets of gradients reduced beside the backward pass.
  kOverlapped,
  // MPI: halos along a line, then a sum.
  kHalo,
};

enum class Trouble : std::uint8_t { kNone, kLateHost, kSlowGpu, kSlowLink, kAbsent };

struct Training {
  std::uint64_t seed = 1;
  Style style = Style::kBlocking;
  int tensor = 1;
  int data = 4;
  int pipeline = 1;
  int microbatches = 2;
  int layers = 2;
  int steps = 40;
  int ranks_per_host = 8;
  Nanoseconds layer_time = 5 * kMillisecond;
  bool proxy_events = true;
  // Each step has so many of the program's own, and sums their loss once.
  int log_every = 1;

  // Standard deviations, as shares: of each piece of work, and of a replica's whole step.
  double jitter = 0.02;
  double imbalance = 0.01;
  // A rank's own speed is off by up to this.
  double spread = 0.005;
  // Per rank and step, of a pause of up to a step, as a garbage collector makes.
  double pause_chance = 0.005;
  double last_stage_extra = 0.2;
  double most_drift = 50e-6;

  Trouble trouble = Trouble::kNone;
  // It is so many ranks from `culprit` on.
  int culprit = 1;
  int culprits = 1;
  // A host's delay in steps; else by how much its GPU's work or its link's time grows.
  double size = 0.5;
  int first_step = 0;
  int last_step = INT32_MAX;
  // It strikes in every so many steps, or in each with this chance.
  int every = 1;
  double chance = 1;
  bool kernel_events = true;

  int ranks() const { return tensor * data * pipeline; }
};

// Of 2 to 64 ranks, with at least two in each stage, and no trouble.
Training random_training(Dice& dice);

// What a rank does before one call, and the call.
struct Instruction {
  int communicator = 0;
  Function function = Function::kAllReduce;
  std::uint64_t bytes = 0;
  // As a member of the communicator.
  int peer = 0;
  Nanoseconds work = 0;
  // Computing goes on beside it; in MPI, until a later call waits for all requests.
  bool overlaps = false;
  bool waits_for_all = false;
};

// True times. 0 for what never happened.
struct CallTime {
  Nanoseconds called = 0;
  Nanoseconds begin = 0;
  Nanoseconds all_came = 0;
  Nanoseconds end = 0;
};

struct TrainingRun {
  // World ranks, by member.
  std::vector<std::vector<int>> communicators;
  // By rank: one step's instructions, and the times of all steps'.
  std::vector<std::vector<Instruction>> programs;
  std::vector<std::vector<CallTime>> times;

  Nanoseconds end_of_step(int step) const {
    return times[0][(step + 1) * programs[0].size() - 1].end;
  }
};

inline constexpr Nanoseconds kTrainingStart = 1000 * kSecond;

TrainingRun run_training(const Training& training);

// How long the data of a rank's call takes on the link from `sender`.
Nanoseconds link_time(const Training& training, int sender, std::uint64_t bytes, int step);

// The share of the time from the trouble's first step on that it costs.
double true_gain(const Training& training);

}  // namespace ringside::simulator
