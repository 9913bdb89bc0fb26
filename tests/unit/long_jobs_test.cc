// What must still hold when a job outruns the window, the ring, or the probe's tables.
#include "storage/cadence.h"
#include "storage/window.h"
#include "unit/scripted_job.h"

namespace ringside::simulator {
namespace {

using LongJobs = ScriptedJob;

constexpr int kMoreThanTheRing = Ring::kCalls + 100;

TEST_F(LongJobs, AMismatchThatNoReaderSawIsStillNamedExactly) {
  start(3);
  for (int rank = 0; rank < 3; ++rank) {
    all_reduce(rank, 100, 6);
    all_reduce(rank, rank == 1 ? 50 : 100);
    all_reduce(rank, 100, kMoreThanTheRing);
  }
  const std::vector<Finding> found = findings();
  ASSERT_EQ(found.size(), 1U);
  EXPECT_EQ(found[0].culprits, std::vector{1});
  EXPECT_NE(found[0].summary.find("count of AllReduce #7"), std::string::npos) << found[0].summary;
  EXPECT_EQ(found[0].sides.at(1).call.value_or(CallReference()).arguments.count, 50U);
}

TEST_F(LongJobs, SeveralOldMismatchesStillNameTheRankWhenRanksStandAtDifferentCalls) {
  start(3);
  for (int rank = 0; rank < 3; ++rank) {
    all_reduce(rank, rank == 2 ? 1 : 100, 5);
    all_reduce(rank, 100, 5000 + 100 * rank);
  }
  const Finding first = findings().at(0);
  EXPECT_EQ(first.kind, FindingKind::kMismatch);
  EXPECT_EQ(first.culprits, std::vector{2});
}

TEST_F(LongJobs, TotalsAndWindowTogetherCountEveryCall) {
  start(1);
  for (int round = 0; round < 20; ++round) {
    all_reduce(0, 1 << (round % 3), 1000);
    EXPECT_LE(processes_[0].read().calls.size(), kRecentCalls);
  }
  std::uint64_t calls = 0;
  std::uint64_t bytes = 0;
  for (const CallTotal& total : totals_until(processes_[0].log, kNever)) {
    calls += total.calls;
    bytes += total.bytes;
  }
  EXPECT_EQ(calls, 20000U);
  EXPECT_EQ(bytes, 1000U * 4 * (7 * 1 + 7 * 2 + 6 * 4));
}

TEST_F(LongJobs, AStuckCallIsFoundBehindThousandsThatWereEnqueuedAfterIt) {
  start(2);
  all_reduce(0, 8, 10);
  all_reduce(1, 8, 10);
  processes_[0].calls().start_kernel(launch(0, world_[0], Function::kAllReduce, 8), 0);
  for (int call = 0; call < 5000; ++call) launch(0, world_[0], Function::kAllReduce, 8);
  const Finding first = findings().at(0);
  EXPECT_EQ(first.kind, FindingKind::kAbsent);
  EXPECT_EQ(first.call.value_or(CallReference()).sequence, 11U);
}

TEST_F(LongJobs, AStuckReceiveIsKeptThoughTheSendOfItsGroupHasEnded) {
  start(3);
  probe::CallRecorder& calls = processes_[0].calls();
  const Handle group = calls.begin_group();
  const auto launch_in_group = [&](Function function, int peer) {
    return calls.launch(world_[0], {}, group,
                        {function, DataType::kFloat32, Reduction::kUnknown, peer, 8}, {});
  };
  calls.start_kernel(launch_in_group(Function::kRecv, 2), 0);
  complete(0, launch_in_group(Function::kSend, 1));
  complete(1, launch(1, world_[1], Function::kRecv, 8, 0));
  for (int call = 0; call < 5000; ++call) launch(0, world_[0], Function::kSend, 8, 1);
  const Finding first = findings().at(0);
  EXPECT_EQ(first.kind, FindingKind::kUnmatchedP2p);
  EXPECT_EQ(first.culprits, std::vector{2});
}

TEST_F(LongJobs, AReceiveThatEndsAfterItsSlotWasReusedIsNoHang) {
  start(2);
  const Handle kernel =
      processes_[0].calls().start_kernel(launch(0, world_[0], Function::kRecv, 8, 1), 0);
  processes_[0].read();
  for (int rank = 0; rank < 2; ++rank) {
    const Handle other = processes_[rank].join(2, rank, 2);
    for (int call = 0; call < kMoreThanTheRing; ++call) {
      complete(rank, launch(rank, other, Function::kAllReduce, 8));
    }
  }
  complete(1, launch(1, world_[1], Function::kSend, 8, 0));
  processes_[0].calls().end_kernel(kernel);
  EXPECT_TRUE(findings().empty());
}

TEST_F(LongJobs, AnActiveProxyOperationOutlivesAnyNumberQueuedBehindIt) {
  start(1);
  probe::ProxyRecorder& proxies = processes_[0].proxies();
  const Handle call = launch(0, world_[0], Function::kAllReduce, 8);
  const Handle stuck = proxies.queue(world_[0], call, {.peer = 7, .steps = 100000}, nullptr);
  for (std::size_t index = 0; index < 2 * Ring::kProxyOperations; ++index) {
    proxies.queue(world_[0], call, {.steps = 1}, nullptr);
  }
  for (std::uint32_t step = 0; step < 70000; ++step) {
    proxies.reach_stage(proxies.name_step(stuck, step), probe::StepStage::kPosted);
  }

  const ProcessLog& log = processes_[0].read();
  ASSERT_EQ(log.proxy_operations.size(), 1U);
  EXPECT_EQ(log.proxy_operations[0].peer, 7);
  EXPECT_EQ(log.proxy_operations[0].counters.posted, 70000U);
  EXPECT_EQ(log.status.losses.proxy_operations, Ring::kProxyOperations + 1);
}

TEST_F(LongJobs, WhatExceedsTheTablesIsCountedAndAccusesNobody) {
  start(2);
  for (std::size_t index = 0; index < Ring::kLanes + 5; ++index) {
    complete(0, launch(0, world_[0], Function::kSend, 1, static_cast<int>(index) + 2));
  }
  all_reduce(0, 8);
  all_reduce(1, 8);
  for (std::size_t index = 0; index < Ring::kCommunicators + 2; ++index) {
    processes_[1].join(100 + index, 0, 1);
  }
  EXPECT_TRUE(findings().empty());
  EXPECT_EQ(processes_[0].log.status.losses.lanes, 6U);
  EXPECT_EQ(processes_[1].log.status.losses.communicators, 4U);
}

TEST_F(LongJobs, AJobThatAbortsAndGoesOnWithANewCommunicatorIsNotHung) {
  start(3);
  for (int rank = 0; rank < 3; ++rank) all_reduce(rank, 8, 3);
  processes_[2].log.status.ended = now;
  processes_[2].log.status.wait_status = 9;
  for (int rank = 0; rank < 2; ++rank) {
    processes_[rank].calls().start_kernel(launch(rank, world_[rank], Function::kAllReduce, 8), 0);
  }
  now += 5 * kSecond;
  for (int rank = 0; rank < 2; ++rank) processes_[rank].calls().close_communicator(world_[rank]);
  now += kSecond;
  for (int rank = 0; rank < 2; ++rank) {
    world_[rank] = processes_[rank].join(2, rank, 2);
    all_reduce(rank, 8, 3);
  }
  EXPECT_TRUE(findings().empty());
}

TEST_F(LongJobs, TheAgentsOfAHugeJobKeepLessAndWriteLessOften) {
  const auto log_of_node = [&](int size) {
    AgentLog log;
    processes_.clear();
    for (int rank = 0; rank < 8; ++rank) {
      const Handle world = processes_.emplace_back(identity_of(rank)).join(1, rank, size);
      for (int call = 0; call < 2000; ++call) {
        complete(rank, launch(rank, world, Function::kAllReduce, 8));
      }
      log.processes[rank] = processes_[rank].read();
    }
    return log;
  };
  for (const auto& [size, calls, period] :
       {std::tuple(1024, 1024U, 500), {16384, 64U, 500}, {131072, 64U, 4000}}) {
    const AgentLog log = log_of_node(size);
    EXPECT_EQ(log.processes.at(0).calls.size(), calls);
    EXPECT_EQ(cadence_of(log).save_period, period * kMillisecond);
    EXPECT_LE(size / 8 * kSecond / cadence_of(log).shortest_look_at_board, 4096);
  }
}

}  // namespace
}  // namespace ringside::simulator
