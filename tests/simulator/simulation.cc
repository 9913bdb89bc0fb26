#include "simulator/simulation.h"

#include <sys/wait.h>

#include <algorithm>
#include <csignal>

#include "simulator/simulation_base.h"
#include "storage/changes.h"

namespace ringside::simulator {

Simulation::Simulation(const Scenario& scenario, Dice& dice) : scenario_(scenario), dice_(dice) {
  last_change_ = now = 1000 * kSecond;
  const bool is_mpi = scenario.library == Library::kMpi;
  Nanoseconds clock_error = 0;
  for (int rank = 0; rank < scenario.rank_count(); ++rank) {
    if (rank % scenario.ranks_per_host == 0) clock_error = dice.milliseconds(-3'600'000, 3'600'000);
    RingIdentity identity =
        identity_of(rank, "node" + std::to_string(rank / scenario.ranks_per_host));
    identity.epoch_offset += clock_error;
    if (is_mpi) identity.vendor = Vendor::kMpi;
    if (scenario.launcher_gives_ranks) {
      assign_text(identity.environment, (is_mpi ? "PMI_RANK=" : "RANK=") + std::to_string(rank));
    }
    processes_.emplace_back(identity).set_kernel_events(scenario.kernel_events);
  }
}

Recording Simulation::run() {
  switch (scenario_.fault) {
    case Fault::kDead:
    case Fault::kAbort:
    case Fault::kKilledAtOnce:
    case Fault::kSlowAndKilledAtOnce: run_into_death(); break;
    default: run_into_standstill();
  }
  return recording();
}

void Simulation::run_into_death() {
  constexpr int kFailure = W_EXITCODE(kFailureCode, 0);
  const Fault fault = scenario_.fault;
  while (next_group(scenario_.culprit) < scenario_.fatal_group) advance(kMillisecond);
  advance(fault == Fault::kSlowAndKilledAtOnce ? dice_.milliseconds(0, 3000)
                                               : dice_.milliseconds(0, 5));
  const bool gently = dice_.toss();
  if (fault == Fault::kDead) {
    end(scenario_.culprit, dice_.toss() ? SIGKILL : kFailure);
    advance(gently ? dice_.milliseconds(10, 3000) : dice_.milliseconds(150, 3000));
  } else if (fault == Fault::kAbort) {
    abort_job(scenario_.culprit);
    // The launcher hears of it at once, and may kill this rank along with the rest.
    advance(kMillisecond);
    if (dice_.toss()) end(scenario_.culprit, kFailure);
    advance(dice_.milliseconds(1, 50));
  }
  if (fault != Fault::kDead || scenario_.aftermath != Aftermath::kStillRunning) {
    kill_all(gently ? SIGTERM : SIGKILL);
  }
  if (fault == Fault::kDead) advance(2 * kSecond);
}

void Simulation::run_into_standstill() {
  while (now - last_change_ < 5 * kSecond) advance(kSecond);
  if (scenario_.aftermath == Aftermath::kAbortedByWatchdog) abort_waiting_ranks();
  if (scenario_.aftermath != Aftermath::kStillRunning) kill_all(dice_.toss() ? SIGTERM : SIGKILL);
}

int Simulation::member_number(int communicator, int rank) const {
  const std::vector<int>& members = scenario_.communicators[communicator];
  return static_cast<int>(std::find(members.begin(), members.end(), rank) - members.begin());
}

void Simulation::advance(Nanoseconds duration) {
  for (const Nanoseconds until = now + duration; now < until;) {
    for (int rank = 0; rank < scenario_.rank_count(); ++rank) {
      if (!has_ended(rank)) run_rank(rank);
    }
    now += std::min(until - now,
                    now - last_change_ > 10 * kMillisecond ? 100 * kMillisecond : kMillisecond);
  }
}

void Simulation::end(int number, int wait_status) {
  if (has_ended(number)) return;
  processes_[number].log.status.ended = now;
  processes_[number].log.status.wait_status = wait_status;
}

std::vector<int> Simulation::random_order() {
  std::vector<int> order;
  for (int rank = 0; rank < scenario_.rank_count(); ++rank) {
    order.insert(order.begin() + dice_.between(0, rank), rank);
  }
  return order;
}

void Simulation::kill_all(int signal) {
  for (const int rank : random_order()) {
    end(rank, signal);
    advance(dice_.between(1, 3) * kMillisecond / 10);
  }
}

Recording Simulation::recording() {
  Recording recording;
  for (int first = 0; first < scenario_.rank_count(); first += scenario_.ranks_per_host) {
    const RingIdentity& identity = processes_[first].ring().identity;
    AgentLog log;
    log.agent.host = log.agent.boot = log.agent.ring_directory = text_of(identity.host);
    log.agent.epoch_offset = identity.epoch_offset;
    log.agent.started = identity.started;
    log.agent.heartbeat = now;
    log.agent.stall_after = 60 * kSecond;
    log.agent.finished = 1;
    for (int number = first;
         number < std::min(first + scenario_.ranks_per_host, scenario_.rank_count()); ++number) {
      const std::uint64_t id = processes_[number].ring().identity.process_id;
      log.processes[id] = processes_[number].read();
      if (has_ended(number)) continue;
      recording.running_here.insert(id);
      log.agent.finished = 0;
    }
    Folder& folder = recording.folders.emplace_back();
    folder.path = log.agent.host;
    apply_changes(encode_changes({}, log), folder.log);
  }
  return recording;
}

Recording simulate(const Scenario& scenario, Dice& dice) {
  return scenario.library == Library::kMpi ? simulate_mpi(scenario, dice)
                                           : simulate_nccl(scenario, dice);
}

}  // namespace ringside::simulator
