// A library that no source knows gets every verdict through the builder alone.
#include <gtest/gtest.h>
#include <sys/wait.h>

#include <csignal>

#include "analysis/diagnose.h"
#include "model/builder.h"

namespace ringside {
namespace {

constexpr Library kMadeUp{.name = "Made-up"};
constexpr Nanoseconds kStart = 1000 * kSecond;

// Four ranks, which have made one all-reduce on communicator 0 of their two, and are seen for a
// minute more.
class MadeUpLibrary : public testing::Test {
 protected:
  MadeUpLibrary() {
    for (int rank = 0; rank < 4; ++rank) {
      ranks_.emplace_back(
          Process{.id = rank + 1U, .started = kStart, .observed = kStart + 60 * kSecond});
      for (const std::uint64_t id : {1, 2}) {
        ranks_[rank].join(
            {.id = id, .number = rank, .size = 4, .library = &kMadeUp, .created = kStart});
      }
    }
    call({0, 1, 2, 3}, {.state = State::kDone});
  }

  void call(std::initializer_list<int> ranks, Operation operation, int communicator = 0) {
    if (operation.function == Function::kUnknown) operation.function = Function::kAllReduce;
    operation.called = now_ += kMillisecond;
    operation.group = ++groups_;
    for (const int rank : ranks) ranks_[rank].add(communicator, operation);
  }

  void block(int rank, BlockingCall call) {
    call.began = now_ += kMillisecond;
    ranks_[rank].process->blocking_calls.push_back(std::move(call));
  }

  void end(int rank, int wait_status) {
    Process& process = *ranks_[rank].process;
    process.observed = process.ended = now_ += kMillisecond;
    process.wait_status = wait_status;
  }

  // "KIND RULE CULPRITS" of each finding.
  std::string verdict() {
    const std::vector<Job> jobs = build_jobs(std::move(ranks_));
    std::string text;
    for (const Finding& finding : diagnose(jobs.at(0)).findings) {
      EXPECT_FALSE(finding.basis.empty());
      text.append(name_of(finding.kind)).append(" ").append(finding.rule->id);
      for (const int rank : finding.culprit_numbers(jobs[0])) text += " " + std::to_string(rank);
    }
    return text;
  }

  std::vector<ProcessBuilder> ranks_;
  Nanoseconds now_ = kStart;
  std::uint32_t groups_ = 0;
};

TEST_F(MadeUpLibrary, Healthy) { EXPECT_EQ(verdict(), ""); }

TEST_F(MadeUpLibrary, Absent) {
  call({0, 1, 3}, {.state = State::kRunning});
  EXPECT_EQ(verdict(), "absent never-called 2");
}

TEST_F(MadeUpLibrary, AbsentFromItsOwnNextCallWhoeverWaitedFirst) {
  call({0}, {.function = Function::kBroadcast, .state = State::kDone});
  call({0}, {.function = Function::kBarrier, .state = State::kRunning}, 1);
  call({1, 3}, {.function = Function::kBroadcast, .state = State::kRunning});
  const std::vector<Job> jobs = build_jobs(std::move(ranks_));
  const Finding finding = diagnose(jobs.at(0)).findings.at(0);
  EXPECT_EQ(finding.culprits, std::vector{2});
  EXPECT_EQ(finding.call.value_or(CallReference()).arguments.function, Function::kBroadcast);
}

class MadeUpWork : public MadeUpLibrary {
 protected:
  // The times are seconds before the end of the data.
  std::string verdict_after(int seen_at_work, int looked_at) {
    call({0, 1, 3}, {.state = State::kRunning});
    for (ProcessBuilder& each : ranks_) {
      each.process->running = true;
      each.process->stall_after = 2 * kSecond;
    }
    Process& process = *ranks_[2].process;
    process.snapshot.worked_until = process.observed - seen_at_work * kSecond;
    process.snapshot.taken = process.observed - looked_at * kSecond;
    return verdict();
  }
};

TEST_F(MadeUpWork, GoesOnWhileALookTakesLong) { EXPECT_EQ(verdict_after(5, 5), ""); }
TEST_F(MadeUpWork, OutlastsALookThatMissesIt) { EXPECT_EQ(verdict_after(5, 4), ""); }
TEST_F(MadeUpWork, IsOverOnceLooksMissIt) {
  EXPECT_EQ(verdict_after(5, 1), "absent never-called 2");
}
TEST_F(MadeUpWork, IsOverIfNobodyLooksAgain) {
  EXPECT_EQ(verdict_after(30, 30), "absent never-called 2");
}

TEST_F(MadeUpLibrary, Dead) {
  end(2, SIGKILL);
  call({0, 1, 3}, {.state = State::kRunning});
  EXPECT_EQ(verdict(), "dead killed-first 2");
}

TEST_F(MadeUpLibrary, DeadThoughItsStatusIsUnknownAndTheOthersFailSoonAfter) {
  end(2, kUnknownStatus);
  call({0, 1, 3}, {.state = State::kRunning});
  for (const int rank : {0, 1, 3}) {
    block(rank, {.name = "AllReduce",
                 .action = ApiAction::kCommunicate,
                 .returned = now_ + kMillisecond,
                 .result = 1});
  }
  for (const int rank : {0, 1, 3}) {
    now_ += 200 * kMillisecond;
    end(rank, W_EXITCODE(1, 0));
  }
  EXPECT_EQ(verdict(), "dead failed-first 2");
}

class MadeUpStandstill : public MadeUpLibrary {
 protected:
  // Rank 2 has stood still from the start, and the others finish after 30 s.
  std::string verdict_by_stacks_at(int seconds) {
    Process& process = *ranks_[2].process;
    process.running = process.signalled == 0;
    process.stall_after = 2 * kSecond;
    process.snapshot.still_since = kStart + kSecond;
    process.snapshot.taken = kStart + seconds * kSecond;
    now_ += 30 * kSecond;
    for (const int rank : {0, 1, 3}) {
      for (Membership& membership : ranks_[rank].memberships) membership.closed = now_;
      end(rank, 0);
    }
    if (process.signalled != 0) end(2, SIGTERM);
    return verdict();
  }
};

TEST_F(MadeUpStandstill, MayHaveEndedWithAnotherRank) { EXPECT_EQ(verdict_by_stacks_at(29), ""); }
TEST_F(MadeUpStandstill, StaysTheVerdictIfTheJobWasToldToEnd) {
  for (ProcessBuilder& each : ranks_) each.process->signalled = kStart + 30 * kSecond;
  EXPECT_EQ(verdict_by_stacks_at(29), "stuck own-code 2");
}
TEST_F(MadeUpStandstill, OutlastsTheOtherRanks) {
  EXPECT_EQ(verdict_by_stacks_at(35), "stuck own-code 2");
}

TEST_F(MadeUpLibrary, Left) {
  ranks_[2].memberships[0].closed = now_;
  call({0, 1, 3}, {.state = State::kRunning});
  EXPECT_EQ(verdict(), "left closed-early 2");
}

TEST_F(MadeUpLibrary, Init) {
  for (const int rank : {0, 1, 3}) {
    block(
        rank,
        {.name = "open", .action = ApiAction::kCreate, .rendezvous = 9, .number = rank, .size = 4});
  }
  EXPECT_EQ(verdict(), "init never-joined 2");
}

TEST_F(MadeUpLibrary, GpuBlocked) {
  call({0, 1, 3}, {.state = State::kRunning});
  call({2}, {.state = State::kQueued});
  EXPECT_EQ(verdict(), "gpu-blocked never-started 2");
}

TEST_F(MadeUpLibrary, GpuBlockedAheadOfACreation) {
  call({0, 1, 3}, {.state = State::kRunning});
  call({2}, {.state = State::kQueued});
  for (const int rank : {0, 1, 2, 3}) {
    block(
        rank,
        {.name = "open", .action = ApiAction::kCreate, .rendezvous = 9, .number = rank, .size = 4});
  }
  EXPECT_EQ(verdict(), "gpu-blocked never-started 2");
}

TEST_F(MadeUpLibrary, ConnectingMayTakeAMinute) {
  call({0, 1, 2, 3}, {.state = State::kCalled, .evidence = Evidence::kInLibrary});
  EXPECT_EQ(verdict(), "");
}

TEST_F(MadeUpLibrary, ConnectingForDifferentCallsIsAStallAtOnce) {
  call({0, 1, 3}, {.count = 1, .state = State::kCalled, .evidence = Evidence::kInLibrary});
  call({2}, {.count = 2, .state = State::kCalled, .evidence = Evidence::kInLibrary});
  const std::vector<Job> jobs = build_jobs(std::move(ranks_));
  const Finding finding = diagnose(jobs.at(0)).findings.at(0);
  EXPECT_EQ(finding.kind, FindingKind::kMismatch);
  EXPECT_GT(finding.stalled_for, 59 * kSecond);
}

TEST_F(MadeUpLibrary, AnXidExplainsACallThatAllHaveMade) {
  call({0, 1, 2, 3}, {.state = State::kRunning});
  ranks_[2].process->xid = 79;
  EXPECT_EQ(verdict(), "error gpu-error 2");
}

TEST_F(MadeUpLibrary, SoDoesAnErrorOfTheLibrary) {
  call({0, 1, 2, 3}, {.state = State::kRunning});
  ranks_[1].process->library_error = "Invalid usage";
  EXPECT_EQ(verdict(), "error library-error 1");
}

TEST_F(MadeUpLibrary, AnXidOnEveryRankNamesNone) {
  call({0, 1, 2, 3}, {.state = State::kRunning});
  for (ProcessBuilder& rank : ranks_) rank.process->xid = 74;
  EXPECT_EQ(verdict(), "unexplained all-called");
}

TEST_F(MadeUpLibrary, ConnectingDoesNotEnd) {
  call({0, 1, 2, 3}, {.state = State::kCalled, .evidence = Evidence::kInLibrary});
  for (ProcessBuilder& rank : ranks_) rank.process->observed += kSecond;
  EXPECT_EQ(verdict(), "unexplained connecting");
}

TEST_F(MadeUpLibrary, LinkStalled) {
  call({0, 1, 2, 3}, {.state = State::kRunning});
  ranks_[2].transfers.push_back(
      {{.peer = 3, .is_send = true}, 1, 2, 2, State::kRunning, 4, {4, 4}});
  ranks_[3].transfers.push_back({{.peer = 2}, 1, 2, 2, State::kRunning, 4, {4, 1}});
  EXPECT_EQ(verdict(), "link-stalled data-does-not-arrive 2");
}

TEST_F(MadeUpLibrary, Mismatch) {
  call({0, 1, 3}, {.count = 8, .state = State::kRunning});
  call({2}, {.count = 9, .state = State::kRunning});
  EXPECT_EQ(verdict(), "mismatch different-calls 2");
}

TEST_F(MadeUpLibrary, Deadlock) {
  call({0, 1, 3}, {.state = State::kRunning, .on_host = true});
  call({2}, {.state = State::kRunning, .on_host = true}, 1);
  EXPECT_EQ(verdict(), "deadlock call-cycle 2");
}

TEST_F(MadeUpLibrary, UnmatchedP2p) {
  call({1}, {.function = Function::kRecv, .peer = 2, .state = State::kRunning});
  EXPECT_EQ(verdict(), "unmatched-p2p never-posted 2");
}

TEST_F(MadeUpLibrary, Stuck) {
  ranks_[2].process->observed += kSecond;
  block(2, {.name = "register", .action = ApiAction::kLocal, .membership = 0});
  EXPECT_EQ(verdict(), "stuck blocking-call 2");
}

TEST_F(MadeUpLibrary, Error) {
  block(2, {.name = "all_reduce", .returned = now_ + kMillisecond, .result = 5});
  end(2, 1 << 8);
  EXPECT_EQ(verdict(), "error final-error 2");
}

TEST_F(MadeUpLibrary, Unexplained) {
  call({0, 1, 2, 3}, {.state = State::kRunning});
  EXPECT_EQ(verdict(), "unexplained all-called");
}

TEST_F(MadeUpLibrary, WhatCannotBeSeenIsNoHang) {
  call({0, 1, 2, 3}, {.state = State::kUnknown});
  EXPECT_EQ(verdict(), "");
}

}  // namespace
}  // namespace ringside
