// Hosts, GPUs and proxies, recorded as the profiler plugin records them.
#include <csignal>
#include <deque>
#include <map>

#include "simulator/simulation_base.h"

namespace ringside::simulator {
namespace {

using probe::Handle;
using probe::StepStage;

constexpr std::uint32_t kProxySteps = 4;

// What the library matches: a communicator, a sender and receiver (or -1 twice), and a position.
using MatchKey = std::array<int, 4>;

struct Task {
  const Operation* operation = nullptr;
  MatchKey key{};
  Handle call;
  Handle kernel;
  // World ranks, or -1. A collective goes round a ring.
  int next = -1;
  int previous = -1;
  Handle send;
  Handle receive;
  bool first_step_sent = false;
};

struct Launch {
  const Group* group = nullptr;
  std::vector<Task> tasks;
  Nanoseconds ready_at = 0;
  bool started = false;
};

struct Match {
  std::size_t started = 0;
  bool broken = false;
};

struct Rank {
  SimulatedProcess& process;
  std::map<int, Handle> contexts = {};
  std::map<std::array<int, 3>, int> positions = {};
  std::size_t next_group = 0;
  Nanoseconds host_free_since = 0;
  bool host_waits = false;
  std::deque<Launch> stream = {};

  bool has_ended() const { return process.log.status.ended != 0; }
};

class NcclSimulation final : public Simulation {
 public:
  NcclSimulation(const Scenario& scenario, Dice& dice) : Simulation(scenario, dice) {
    for (SimulatedProcess& process : processes_) {
      ranks_.push_back({.process = process, .host_free_since = now});
    }
    for (int index = 0; index < static_cast<int>(scenario.communicators.size()); ++index) {
      const std::vector<int>& members = scenario.communicators[index];
      for (const int rank : members) {
        ranks_[rank].contexts[index] = ranks_[rank].process.join(
            scramble(index + 1), member_number(index, rank), static_cast<int>(members.size()));
      }
      now += kMillisecond;
    }
  }

 private:
  std::size_t next_group(int number) const override { return ranks_[number].next_group; }

  void run_rank(int number) override {
    Rank& rank = ranks_[number];
    run_host(number);
    if (!rank.has_ended() && !rank.stream.empty()) run_gpu(rank);
  }

  void run_host(int number) {
    Rank& rank = ranks_[number];
    const std::vector<Group>& program = scenario_.programs[number];
    const bool finished = rank.next_group == program.size();
    if ((rank.host_waits || finished) && !rank.stream.empty()) {
      rank.host_free_since = now;
    } else if (finished) {
      close_communicators(rank);
      end(number, 0);
    } else if (now - rank.host_free_since >= program[rank.next_group].host_delay) {
      issue(number, program[rank.next_group++]);
    }
  }

  void issue(int number, const Group& group) {
    Rank& rank = ranks_[number];
    probe::CallRecorder& calls = rank.process.calls();
    const Handle group_handle = calls.begin_group();
    Launch& launch = rank.stream.emplace_back();
    launch.group = &group;
    for (const Operation& operation : group.operations) {
      const std::vector<int>& members = scenario_.communicators[operation.communicator];
      const int own = member_number(operation.communicator, number);
      Task& task = launch.tasks.emplace_back();
      task.operation = &operation;
      std::array lane = {operation.communicator, -1, -1};
      if (is_point_to_point(operation.function)) {
        const bool sends = operation.function == Function::kSend;
        (sends ? task.next : task.previous) = members[operation.peer];
        lane = {operation.communicator, sends ? own : operation.peer, sends ? operation.peer : own};
      } else {
        task.next = members[(own + 1) % members.size()];
        task.previous = members[(own + members.size() - 1) % members.size()];
      }
      task.key = {lane[0], lane[1], lane[2], ++rank.positions[lane]};

      probe::CallArguments arguments{operation.function, operation.datatype, Reduction::kUnknown,
                                     operation.peer, operation.count};
      const int peer = std::exchange(arguments.peer,
                                     is_point_to_point(operation.function) ? -1 : operation.peer);
      const Handle context = rank.contexts[operation.communicator];
      const Handle issued = calls.issue(context, group_handle, arguments);
      arguments.peer = peer;
      task.call =
          calls.launch(context, issued, {}, arguments, {Algorithm::kRing, Protocol::kSimple, 1});
    }
    calls.advance_group(group_handle, HostPhase::kReturned);
    rank.host_waits = group.synchronizes;
    rank.host_free_since = last_change_ = now;
  }

  static void pass(Rank& rank, Handle operation, std::uint32_t steps, StepStage last) {
    probe::ProxyRecorder& proxies = rank.process.proxies();
    for (std::uint32_t step = 0; operation && step < steps; ++step) {
      for (int stage = 0; stage <= static_cast<int>(last); ++stage) {
        proxies.reach_stage(proxies.name_step(operation, step), static_cast<StepStage>(stage));
      }
    }
  }

  Handle post(Rank& rank, const Task& task, int peer, bool is_send) const {
    if (!scenario_.proxy_events || peer < 0) return {};
    const int communicator = task.operation->communicator;
    const Handle operation = rank.process.proxies().queue(
        rank.contexts[communicator], task.call,
        {.peer = member_number(communicator, peer), .steps = kProxySteps, .is_send = is_send},
        nullptr);
    pass(rank, operation, kProxySteps, StepStage::kPosted);
    return operation;
  }

  // A started kernel's first step crosses as soon as the receiver's proxy expects it.
  void send_first_step(Rank& rank, Task& task, bool link_is_down) {
    if (!task.send || task.first_step_sent) return;
    pass(rank, task.send, 1, link_is_down ? StepStage::kTransmitted : StepStage::kFilled);
    Rank& receiver = ranks_[task.next];
    if (link_is_down || receiver.has_ended() || receiver.stream.empty()) return;
    for (const Task& other : receiver.stream.front().tasks) {
      if (other.key != task.key || !other.receive) continue;
      task.first_step_sent = true;
      pass(rank, task.send, 1, StepStage::kDone);
      pass(receiver, other.receive, 1,
           receiver.stream.front().started ? StepStage::kDone : StepStage::kTransmitted);
    }
  }

  bool can_finish(const Task& task) {
    const Match& match = matches_[task.key];
    const std::vector<int>& members = scenario_.communicators[task.key[0]];
    const std::size_t needed = is_point_to_point(task.operation->function) ? 2 : members.size();
    return match.started == needed && !match.broken;
  }

  void run_gpu(Rank& rank) {
    Launch& launch = rank.stream.front();
    probe::CallRecorder& calls = rank.process.calls();
    if (launch.ready_at == 0) {
      launch.ready_at = now + launch.group->gpu_delay;
      for (Task& task : launch.tasks) {
        task.receive = post(rank, task, task.previous, false);
        task.send = post(rank, task, task.next, true);
      }
    }
    if (now < launch.ready_at) return;
    if (!std::exchange(launch.started, true)) {
      last_change_ = now;
      for (Task& task : launch.tasks) {
        if (scenario_.kernel_events) task.kernel = calls.start_kernel(task.call, now);
        matches_[task.key].started += 1;
        matches_[task.key].broken |= launch.group->link_is_down;
      }
      return;
    }
    for (Task& task : launch.tasks) send_first_step(rank, task, launch.group->link_is_down);
    // The transfers of a group are independent, but its kernel ends with the last.
    bool all_finished = true;
    for (Task& task : launch.tasks) {
      all_finished = all_finished && can_finish(task);
      if (!can_finish(task)) continue;
      for (Handle* operation : {&task.receive, &task.send}) {
        pass(rank, *operation, kProxySteps, StepStage::kDone);
        if (*operation) rank.process.proxies().finish(std::exchange(*operation, {}));
      }
    }
    if (!all_finished) return;
    for (const Task& task : launch.tasks) {
      if (task.kernel) calls.end_kernel(task.kernel);
    }
    rank.stream.pop_front();
    last_change_ = now;
  }

  static void close_communicators(Rank& rank) {
    for (const auto& [index, context] : rank.contexts) {
      rank.process.calls().close_communicator(context);
    }
  }

  void abort_waiting_ranks() override {
    for (const int number : random_order()) {
      Rank& rank = ranks_[number];
      if (rank.has_ended() || rank.stream.empty()) continue;
      // Aborting frees the stream, so the next kernel starts.
      if (rank.stream.size() > 1 && rank.stream.front().started && scenario_.kernel_events) {
        rank.process.calls().start_kernel(rank.stream[1].tasks[0].call, now);
      }
      now += dice_.milliseconds(1, 10);
      close_communicators(rank);
      end(number, SIGABRT);
    }
    now += dice_.milliseconds(10, 500);
  }

  std::deque<Rank> ranks_;
  std::map<MatchKey, Match> matches_;
};

}  // namespace

Recording simulate_nccl(const Scenario& scenario, Dice& dice) {
  return NcclSimulation(scenario, dice).run();
}

}  // namespace ringside::simulator
