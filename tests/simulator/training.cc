#include "simulator/training.h"

#include <map>
#include <numeric>
#include <unordered_map>
#include <utility>

#include "base/hash.h"
#include "base/machine.h"

namespace ringside::simulator {
namespace {

enum Chance : std::uint8_t {
  kJitter,
  kImbalance,
  kSpread,
  kPause,
  kPauseLength,
  kStart,
  kStrike,
  kLink
};

// From 0 to 1. It depends on nothing else, so a job has the same luck with and without its trouble.
double luck(const Training& training, Chance kind, std::uint64_t one, std::uint64_t other = 0) {
  return static_cast<double>(hash_pair(hash_pair(hash_pair(training.seed, kind), one), other) >>
                             11) *
         0x1p-53;
}

// With a mean of 1, and a long tail.
double noise(double deviation, double luck) { return 1 + deviation * (-std::log(1 - luck) - 1); }

bool strikes(const Training& training, Trouble trouble, int rank, int step) {
  return training.trouble == trouble && rank >= training.culprit &&
         rank < training.culprit + training.culprits && step >= training.first_step &&
         step <= training.last_step && (step - training.first_step) % training.every == 0 &&
         luck(training, kStrike, step) < training.chance;
}

Nanoseconds scaled(Nanoseconds time, double factor) {
  return static_cast<Nanoseconds>(static_cast<double>(time) * factor);
}

class Programmer {
 public:
  Programmer(const Training& training, TrainingRun& run) : training_(training), run_(run) {
    along(0, 1, training.ranks());
    for (int rank = 0; rank < training.ranks(); ++rank) {
      std::vector<Instruction>& program = run.programs.emplace_back();
      for (int step = 0; step < training.log_every; ++step) {
        if (training.style == Style::kBlocking) add_layers(rank, program);
        if (training.style == Style::kOverlapped) add_buckets(program);
        if (training.style == Style::kHalo) add_halos(rank, program);
      }
      program.push_back({.bytes = 8, .work = training.layer_time / 2, .waits_for_all = true});
    }
  }

 private:
  // The communicator of `count` ranks, `stride` apart, that has this rank.
  int along(int rank, int stride, int count) {
    const int first = rank - rank / stride % count * stride;
    const auto [entry, is_new] =
        known_.try_emplace({first, stride, count}, run_.communicators.size());
    if (is_new) {
      std::vector<int>& members = run_.communicators.emplace_back(count);
      for (int member = 0; member < count; ++member) members[member] = first + member * stride;
    }
    return entry->second;
  }

  void add_layers(int rank, std::vector<Instruction>& program) {
    const Training& job = training_;
    const int stage_size = job.tensor * job.data;
    const int stage = rank / stage_size;
    const double weight = stage > 0 && stage == job.pipeline - 1 ? 1 + job.last_stage_extra : 1;
    Nanoseconds work = 0;
    const auto add = [&](int communicator, Function function, std::uint64_t bytes, int peer = 0) {
      program.push_back({communicator, function, bytes, peer, std::exchange(work, 0)});
    };
    const auto exchange = [&](Function function, int peer) {
      if (peer >= 0 && peer < job.pipeline) {
        add(along(rank, stage_size, job.pipeline), function, 4 * kMebibyte, peer);
      }
    };
    for (const int direction : {1, -1}) {
      for (int microbatch = 0; microbatch < job.microbatches; ++microbatch) {
        exchange(Function::kRecv, stage - direction);
        for (int layer = 0; layer < job.layers; ++layer) {
          work += scaled(job.layer_time, direction > 0 ? weight : 2 * weight);
          if (job.tensor > 1) add(along(rank, 1, job.tensor), Function::kAllReduce, 8 * kMebibyte);
        }
        exchange(Function::kSend, stage + direction);
      }
    }
    if (job.data == 1) return;
    add(along(rank, job.tensor, job.data), Function::kReduceScatter, 64 * kMebibyte);
    work += job.layer_time;
    add(along(rank, job.tensor, job.data), Function::kAllGather, 32 * kMebibyte);
  }

  void add_buckets(std::vector<Instruction>& program) const {
    const int buckets = training_.layers * training_.microbatches + 1;
    for (int bucket = 0; bucket < buckets; ++bucket) {
      program.push_back({.bytes = bucket == 0 ? kMebibyte : 25 * kMebibyte,
                         .work = training_.layer_time * (bucket == 0 ? buckets : 2),
                         .overlaps = bucket < buckets - 1});
    }
  }

  void add_halos(int rank, std::vector<Instruction>& program) const {
    for (int layer = 0; layer < training_.layers; ++layer) {
      Nanoseconds work = training_.layer_time;
      for (const Function function : {Function::kRecv, Function::kSend}) {
        for (const int peer : {rank - 1, rank + 1}) {
          if (peer < 0 || peer == training_.ranks()) continue;
          program.push_back({0, function, kMebibyte, peer, std::exchange(work, 0), true});
        }
      }
      program.back().waits_for_all = true;
    }
  }

  const Training& training_;
  TrainingRun& run_;
  std::map<std::array<int, 3>, int> known_;
};

class Runner {
 public:
  Runner(const Training& training, TrainingRun& run)
      : training_(training), run_(run), ranks_(training.ranks()) {
    for (const Instruction& instruction : run.programs[0]) step_time_ += instruction.work;
    run.times.resize(ranks_.size());
    for (bool moved = true; std::exchange(moved, false);) {
      for (int rank = 0; rank < training.ranks(); ++rank) {
        while (finish(rank) && issue(rank)) moved = true;
      }
    }
  }

 private:
  struct Meeting {
    std::size_t came = 0;
    Nanoseconds last = 0;
    Nanoseconds link = 0;
  };
  struct Rank {
    Nanoseconds host = kTrainingStart + kSecond;
    Nanoseconds computing = 0;
    Nanoseconds communicating = 0;
    std::map<std::uint64_t, int> positions;
    // Calls that have not ended, with their meetings.
    std::vector<std::pair<std::size_t, const Meeting*>> open;
  };

  const Instruction& instruction_of(int rank, std::size_t call) const {
    return run_.programs[rank][call % run_.programs[rank].size()];
  }

  Nanoseconds delay_before_step(int rank, int step) const {
    const Training& job = training_;
    double steps = strikes(job, Trouble::kLateHost, rank, step) ? job.size : 0;
    if (step < 2) steps += 10 * luck(job, kStart, rank, step) / (1 + 9 * step);
    if (luck(job, kPause, rank, step) < job.pause_chance) {
      steps += luck(job, kPauseLength, rank, step);
    }
    // All save a checkpoint.
    if (step == job.steps / 2) steps += noise(job.jitter, luck(job, kStart, rank, step));
    return scaled(step_time_, steps);
  }

  bool issue(int number) {
    const Training& job = training_;
    Rank& rank = ranks_[number];
    const std::size_t call = run_.times[number].size();
    const int step = static_cast<int>(call / run_.programs[number].size());
    if (step == job.steps || strikes(job, Trouble::kAbsent, number, step)) return false;
    const Instruction& instruction = instruction_of(number, call);
    if (call % run_.programs[number].size() == 0) rank.host += delay_before_step(number, step);
    const Nanoseconds work = scaled(
        instruction.work,
        noise(job.jitter, luck(job, kJitter, number, call)) *
            noise(job.imbalance, luck(job, kImbalance, number / job.tensor % job.data, step)) *
            (1 + job.spread * (2 * luck(job, kSpread, number) - 1)) *
            (strikes(job, Trouble::kSlowGpu, number, step) ? 1 + job.size : 1));

    CallTime time;
    if (job.style == Style::kHalo) {
      time.called = time.begin = rank.host += work + 1000;
    } else {
      rank.computing = std::max(rank.computing, rank.host) + work;
      time.called = rank.host += instruction.work / 20 + 10'000;
      time.begin = std::max({rank.computing, time.called, rank.communicating}) + 5000;
    }
    run_.times[number].push_back(time);

    std::uint64_t lane = instruction.communicator;
    if (is_point_to_point(instruction.function)) {
      const int peer = run_.communicators[instruction.communicator][instruction.peer];
      lane = instruction.function == Function::kSend ? hash_pair(number, peer)
                                                     : hash_pair(peer, number);
    }
    Meeting& meeting = meetings_[hash_pair(lane, ++rank.positions[lane])];
    meeting.came += 1;
    meeting.last = std::max(meeting.last, time.begin);
    if (instruction.function != Function::kRecv) {
      meeting.link = std::max(meeting.link, link_time(job, number, instruction.bytes, step));
    }
    rank.open.emplace_back(call, &meeting);
    return true;
  }

  // False while the rank cannot go on.
  bool finish(int number) {
    Rank& rank = ranks_[number];
    if (rank.open.empty()) return true;
    const bool is_mpi = training_.style == Style::kHalo;
    const Instruction& last = instruction_of(number, rank.open.back().first);
    if (is_mpi && !last.waits_for_all) return true;
    for (const auto& [call, meeting] : rank.open) {
      const Instruction& instruction = instruction_of(number, call);
      const std::size_t needed = is_point_to_point(instruction.function)
                                     ? 2
                                     : run_.communicators[instruction.communicator].size();
      if (meeting->came < needed) return false;
    }
    for (const auto& [call, meeting] : rank.open) {
      CallTime& time = run_.times[number][call];
      if (is_mpi && last.overlaps) time.begin = rank.host + 1000;
      time.all_came = meeting->last;
      time.end = std::max(meeting->last + meeting->link, time.begin) +
                 scaled(10'000, 1 + luck(training_, kLink, number, call));
      rank.communicating = std::max(rank.communicating, time.end);
    }
    for (const auto& [call, meeting] : rank.open) run_.times[number][call].end = rank.communicating;
    if (!last.overlaps) rank.computing = rank.communicating;
    if (last.waits_for_all) rank.host = rank.communicating;
    rank.open.clear();
    return true;
  }

  const Training& training_;
  TrainingRun& run_;
  std::vector<Rank> ranks_;
  std::unordered_map<std::uint64_t, Meeting> meetings_;
  Nanoseconds step_time_ = 0;
};

}  // namespace

Training random_training(Dice& dice) {
  Training training;
  training.seed = dice.between(1, 1 << 30);
  training.style = std::array{Style::kBlocking, Style::kBlocking, Style::kOverlapped,
                              Style::kHalo}[dice.between(0, 3)];
  training.data = dice.between(2, 16);
  while (training.style == Style::kBlocking) {
    training.tensor = 1 << dice.between(0, 2);
    training.data = dice.between(1, 4);
    training.pipeline = dice.between(1, 4);
    if (training.tensor * training.data > 1) break;
  }
  training.microbatches = dice.between(1, 4);
  training.layers = dice.between(1, 3);
  training.steps = dice.between(40, 100);
  training.ranks_per_host = 1 << dice.between(0, 3);
  training.layer_time = dice.milliseconds(2, 30);
  training.proxy_events = dice.toss();
  training.jitter = dice.between(5, 40) / 1000.0;
  training.imbalance = dice.between(0, 15) / 1000.0;
  training.pause_chance = dice.between(0, 10) / 1000.0;
  training.last_stage_extra = dice.between(0, 30) / 100.0;
  return training;
}

TrainingRun run_training(const Training& training) {
  TrainingRun run;
  const Programmer programmer(training, run);
  const Runner runner(training, run);
  return run;
}

Nanoseconds link_time(const Training& training, int sender, std::uint64_t bytes, int step) {
  // 25 GB/s.
  const auto usual = static_cast<Nanoseconds>(20'000 + bytes / 25);
  return scaled(usual,
                noise(0.05, luck(training, kLink, hash_pair(sender, bytes), step)) *
                    (strikes(training, Trouble::kSlowLink, sender, step) ? 1 + training.size : 1));
}

double true_gain(const Training& training) {
  const auto time_of = [](const Training& job) {
    const TrainingRun run = run_training(job);
    return static_cast<double>(run.end_of_step(job.steps - 1) -
                               run.end_of_step(std::max(job.first_step - 1, 0)));
  };
  Training fixed = training;
  fixed.trouble = Trouble::kNone;
  return 1 - time_of(fixed) / time_of(training);
}

}  // namespace ringside::simulator
