#pragma once

#include <deque>

#include "simulator/process.h"
#include "simulator/scenario.h"
#include "storage/recording.h"

namespace ringside::simulator {

// What jobs have in common whatever their library: processes on hosts, time, and the way they end.
class Simulation {
 public:
  Simulation(const Scenario& scenario, Dice& dice);
  virtual ~Simulation() = default;
  Simulation(const Simulation&) = delete;
  Simulation& operator=(const Simulation&) = delete;

  Recording run();

 protected:
  // Lets a living rank do what it can at this moment.
  virtual void run_rank(int number) = 0;
  virtual std::size_t next_group(int number) const = 0;
  // As a watchdog does, where the library has one.
  virtual void abort_waiting_ranks() {}
  // Its last call, before it exits with kFailureCode.
  virtual void abort_job(int /*number*/) {}

  int member_number(int communicator, int rank) const;
  std::vector<int> random_order();
  void end(int number, int wait_status);

  static constexpr int kFailureCode = 1;

  const Scenario& scenario_;
  Dice& dice_;
  std::deque<SimulatedProcess> processes_;
  Nanoseconds last_change_ = 0;

 private:
  bool has_ended(int number) const { return processes_[number].log.status.ended != 0; }
  void advance(Nanoseconds duration);
  void run_into_death();
  void run_into_standstill();
  void kill_all(int signal);
  Recording recording();
};

Recording simulate_nccl(const Scenario& scenario, Dice& dice);
Recording simulate_mpi(const Scenario& scenario, Dice& dice);

}  // namespace ringside::simulator
