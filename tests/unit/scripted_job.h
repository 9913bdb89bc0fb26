#pragma once

#include <gtest/gtest.h>

#include <deque>

#include "analysis/diagnose.h"
#include "interpret/attempts.h"
#include "simulator/process.h"

namespace ringside::simulator {

using probe::Handle;

// For tests that say, call by call, what each rank does.
class ScriptedJob : public testing::Test {
 protected:
  void start(int ranks) {
    now = kSecond;
    for (int rank = 0; rank < ranks; ++rank) {
      world_.push_back(processes_.emplace_back(identity_of(rank)).join(1, rank, ranks));
    }
  }

  Handle launch(int rank, Handle communicator, Function function, std::uint64_t count,
                int peer = 0) {
    probe::CallRecorder& calls = processes_[rank].calls();
    now += 1000;
    return calls.launch(communicator, {}, calls.begin_group(),
                        {function, DataType::kFloat32, Reduction::kUnknown, peer, count}, {});
  }

  void complete(int rank, Handle call) {
    probe::CallRecorder& calls = processes_[rank].calls();
    calls.end_kernel(calls.start_kernel(call, 0));
  }

  void all_reduce(int rank, std::uint64_t count, int times = 1) {
    for (; times > 0; --times) {
      complete(rank, launch(rank, world_[rank], Function::kAllReduce, count));
    }
  }

  std::vector<Finding> findings() {
    now += 10 * kSecond;
    Recording recording;
    AgentLog& log = recording.folders.emplace_back().log;
    log.agent.stall_after = stall_after_;
    for (SimulatedProcess& process : processes_) {
      log.processes[process.ring().identity.process_id] = process.read();
    }
    attempts_ = build_attempts(std::move(recording));
    return diagnose(attempts_.jobs.at(0)).findings;
  }

  std::deque<SimulatedProcess> processes_;
  std::vector<Handle> world_;
  // As if there were no agent, while it is 0.
  Nanoseconds stall_after_ = 0;
  Attempts attempts_;
};

}  // namespace ringside::simulator
