#include "simulator/training_recorder.h"

#include <fmt/format.h>

#include <deque>

#include "simulator/process.h"
#include "storage/changes.h"

namespace ringside::simulator {
namespace {

struct HostClock {
  Nanoseconds error = 0;
  double drift = 0;

  void set(Nanoseconds time) const {
    now = time + static_cast<Nanoseconds>(static_cast<double>(time - kTrainingStart) * drift);
  }
};

RingIdentity identity_in(const Training& training, int rank, const HostClock& clock) {
  clock.set(kTrainingStart);
  RingIdentity identity = identity_of(rank, fmt::format("node{}", rank / training.ranks_per_host));
  identity.epoch_offset += clock.error;
  identity.vendor = training.style == Style::kHalo ? Vendor::kMpi : Vendor::kNccl;
  assign_text(identity.environment, fmt::format("RANK={}", rank));
  return identity;
}

class RankPlayer {
 public:
  RankPlayer(const Training& training, const TrainingRun& run, int rank, const HostClock& clock)
      : process(identity_in(training, rank, clock)),
        training_(training),
        run_(run),
        rank_(rank),
        clock_(clock) {
    process.set_kernel_events(training.kernel_events);
    for (const Instruction& instruction : run.programs[rank]) seats_[instruction.communicator];
    for (auto& [index, seat] : seats_) {
      const std::vector<int>& members = run.communicators[index];
      CommunicatorSlot slot;
      slot.id = scramble(index + 1);
      slot.rank = seat.number = static_cast<int>(
          std::lower_bound(members.begin(), members.end(), rank) - members.begin());
      slot.size = static_cast<int>(members.size());
      slot.reported_by = is_mpi() ? ReportedBy::kMpi : ReportedBy::kPlugin;
      if (!is_mpi()) {
        assign_text(slot.bus_id,
                    fmt::format("0000:{:02x}:00.0", 16 * (1 + rank % training.ranks_per_host)));
      }
      assign_text(slot.name, name_of_communicator(members));
      seat.handle = process.calls().open_communicator(slot);
    }
  }

  // Plays the calls that were made before this time.
  void play_until(Nanoseconds time) {
    const std::vector<CallTime>& times = run_.times[rank_];
    for (; next_ < times.size() && times[next_].called < time; ++next_) {
      if (is_mpi()) {
        play_mpi_call(times[next_]);
      } else {
        play_gpu_call(times[next_]);
      }
      if (next_ % (Ring::kCalls / 16) == 0) process.read();
    }
  }

  void close() {
    for (const auto& [index, seat] : seats_) process.calls().close_communicator(seat.handle);
    process.log.status.ended = now;
    process.log.status.wait_status = 0;
  }

  SimulatedProcess process;

 private:
  struct Seat {
    probe::Handle handle;
    int number = 0;
  };

  bool is_mpi() const { return training_.style == Style::kHalo; }
  const Instruction& instruction() const {
    return run_.programs[rank_][next_ % run_.programs[rank_].size()];
  }

  const char* name_of_communicator(const std::vector<int>& members) const {
    if (std::ssize(members) == training_.ranks()) return "world";
    const int stride = members[1] - members[0];
    if (stride == training_.tensor * training_.data) return "pp";
    return stride == training_.tensor ? "dp" : "tp";
  }

  probe::CallArguments arguments() const {
    return {instruction().function, DataType::kBfloat16, Reduction::kUnknown, instruction().peer,
            instruction().bytes / 2};
  }

  void play_mpi_call(const CallTime& time) {
    probe::CallRecorder& calls = process.calls();
    const auto read_clock = [&](Nanoseconds moment) {
      clock_.set(moment);
      return moment != 0 ? now : 0;
    };
    clock_.set(time.called);
    CallSlot call = calls.describe(seats_[0].handle, {}, arguments());
    call.on_host = call.expects_kernel = call.kernels_started = 1;
    call.nonblocking = static_cast<Flag>(instruction().overlaps);
    call.launched = call.called;
    call.kernel_started = read_clock(time.begin);
    call.kernel_ended = read_clock(time.end);
    call.kernels_ended = time.end != 0 ? 1 : 0;
    call.sequence = calls.count(call);
    calls.append(call);
  }

  void play_gpu_call(const CallTime& time) {
    probe::CallRecorder& calls = process.calls();
    const Seat& seat = seats_[instruction().communicator];
    clock_.set(time.called);
    const probe::Handle group = calls.begin_group();
    const probe::Handle call =
        calls.launch(seat.handle, calls.issue(seat.handle, group, arguments()), {}, arguments(),
                     {Algorithm::kRing, Protocol::kSimple, 1});
    calls.advance_group(group, HostPhase::kReturned);
    clock_.set(time.begin);
    const probe::Handle kernel =
        training_.kernel_events ? calls.start_kernel(call, now) : probe::Handle();
    if (time.end == 0) return;

    const int size = static_cast<int>(run_.communicators[instruction().communicator].size());
    const bool has_peer = is_point_to_point(instruction().function);
    if (instruction().function != Function::kRecv) {
      play_transfer(call, has_peer ? instruction().peer : (seat.number + 1) % size, true, time);
    }
    if (instruction().function != Function::kSend) {
      play_transfer(call, has_peer ? instruction().peer : (seat.number + size - 1) % size, false,
                    time);
    }
    if (!training_.kernel_events) return;
    clock_.set(time.end);
    calls.set_kernel_end_time(kernel, now);
    calls.end_kernel(kernel);
  }

  // A receiver waits from its start. So does the sender of a message, but in a ring data moves
  // only once all have come.
  void play_transfer(probe::Handle call, int peer, bool is_send, const CallTime& time) {
    using probe::StepStage;
    const int other = run_.communicators[instruction().communicator][peer];
    if (!training_.proxy_events ||
        other / training_.ranks_per_host == rank_ / training_.ranks_per_host) {
      return;
    }
    probe::ProxyRecorder& proxies = process.proxies();
    clock_.set(time.begin);
    const probe::Handle operation =
        proxies.queue(seats_[instruction().communicator].handle, call,
                      {.peer = peer, .steps = 1, .is_send = is_send}, nullptr);
    const probe::Handle step = proxies.name_step(operation, 0);
    const auto reach = [&](StepStage stage) {
      proxies.reach_stage(step, stage, instruction().bytes);
    };
    reach(StepStage::kPosted);
    if (is_send) reach(StepStage::kFilled);
    if (!is_point_to_point(instruction().function)) clock_.set(time.all_came);
    if (is_send) reach(StepStage::kTransmitted);
    clock_.set(time.all_came + link_time(training_, is_send ? rank_ : other, instruction().bytes,
                                         static_cast<int>(next_ / run_.programs[rank_].size())));
    for (const StepStage stage : {StepStage::kFilled, StepStage::kTransmitted, StepStage::kDone}) {
      reach(stage);
    }
    proxies.finish(operation);
  }

  const Training& training_;
  const TrainingRun& run_;
  int rank_;
  HostClock clock_;
  std::map<int, Seat> seats_;
  std::size_t next_ = 0;
};

}  // namespace

void record_training(const Training& training,
                     const std::function<void(int, const AgentLog&)>& save) {
  constexpr Nanoseconds kStallAfter = 60 * kSecond;
  const TrainingRun run = run_training(training);
  Nanoseconds end = 0;
  for (const std::vector<CallTime>& times : run.times) {
    if (!times.empty()) end = std::max({end, times.back().begin, times.back().end});
  }
  const bool hangs = training.trouble == Trouble::kAbsent;
  Dice dice(training.seed);
  for (int first = 0; first < training.ranks(); first += training.ranks_per_host) {
    const HostClock clock{dice.milliseconds(-3'600'000, 3'600'000),
                          training.most_drift * dice.between(-100, 100) / 100};
    std::deque<RankPlayer> players;
    for (int rank = first; rank < std::min(first + training.ranks_per_host, training.ranks());
         ++rank) {
      players.emplace_back(training, run, rank, clock);
    }
    const RingIdentity& identity = players[0].process.ring().identity;
    AgentLog log;
    log.agent.host = log.agent.boot = log.agent.ring_directory = text_of(identity.host);
    log.agent.epoch_offset = identity.epoch_offset;
    log.agent.started = identity.started;
    log.agent.stall_after = kStallAfter;
    const Nanoseconds tenth = (end - kTrainingStart) / 10;
    for (const Nanoseconds time :
         {end - 2 * tenth, end - tenth, end + (hangs ? kStallAfter + kSecond : kSecond / 10)}) {
      for (RankPlayer& player : players) {
        player.play_until(time);
        clock.set(time);
        if (time > end && !hangs) player.close();
        log.processes[player.process.ring().identity.process_id] = player.process.read();
      }
      log.agent.heartbeat = now;
      log.agent.finished = static_cast<Flag>(time > end);
      save(first / training.ranks_per_host, log);
    }
  }
}

Recording record_training(const Training& training) {
  Recording recording;
  record_training(training, [&](int host, const AgentLog& log) {
    if (log.agent.finished == 0) return;
    Folder& folder = recording.folders.emplace_back();
    folder.path = std::to_string(host);
    apply_changes(encode_changes({}, log), folder.log);
  });
  return recording;
}

}  // namespace ringside::simulator
