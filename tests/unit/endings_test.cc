// Verdicts that depend on how and when ranks ended.
#include <csignal>

#include "unit/scripted_job.h"

namespace ringside::simulator {
namespace {

constexpr int kFailure = 1 << 8;

TEST_F(ScriptedJob, ACreationThatAllHaveJoinedIsAFindingOnlyAfterAMinute) {
  start(3);
  for (int rank = 0; rank < 3; ++rank) {
    processes_[rank].api().begin(ApiAction::kCreate, "ncclCommInitRank", {}, 0, {77, rank, 3});
  }
  EXPECT_TRUE(findings().empty());
  now += 50 * kSecond;
  const std::vector<Finding> found = findings();
  ASSERT_EQ(found.size(), 1);
  EXPECT_EQ(found[0].kind, FindingKind::kInit);
  EXPECT_TRUE(found[0].culprits.empty());
  EXPECT_EQ(found[0].waiting.size(), 3);
}

class Teardown : public ScriptedJob {
 protected:
  void SetUp() override {
    start(4);
    for (int step = 0; step < 3; ++step) {
      for (int rank = 0; rank < 4; ++rank) all_reduce(rank, 8);
    }
  }

  Handle enter(int rank, Function function = Function::kAllReduce, int peer = 0) {
    return processes_[rank].calls().start_kernel(launch(rank, world_[rank], function, 8, peer), 0);
  }

  void wait_for(int absent) {
    for (int rank = 0; rank < 4; ++rank) {
      if (rank != absent) enter(rank);
    }
  }

  void end(std::initializer_list<int> ranks, int wait_status, Nanoseconds after) {
    now += after;
    for (const int rank : ranks) {
      processes_[rank].log.status.ended = now;
      processes_[rank].log.status.wait_status = wait_status;
    }
  }

  // A step in which all wait this long.
  void slow_step(Nanoseconds duration, Function function = Function::kAllReduce) {
    const std::array kernels = {enter(0, function), enter(1, function), enter(2, function),
                                enter(3, function)};
    now += duration;
    for (int rank = 0; rank < 4; ++rank) processes_[rank].calls().end_kernel(kernels[rank]);
  }

  std::string verdict() {
    std::string text;
    for (const Finding& finding : findings()) {
      text += name_of(finding.kind);
      for (const int rank : finding.culprits) text += " " + std::to_string(rank);
    }
    return text;
  }
};

TEST_F(Teardown, AHarsherEndIsTheCauseHoweverSoonTheRestFollow) {
  end({2}, SIGKILL, kMillisecond);
  end({0, 1, 3}, SIGTERM, kMillisecond / 10);
  EXPECT_EQ(verdict(), "dead 2");
}

TEST_F(Teardown, TheAwaitedRanksCrashIsTheCauseEvenIfAKillIsSeenFirst) {
  wait_for(2);
  end({1}, SIGKILL, kMillisecond);
  end({0}, SIGKILL, 13 * kMillisecond);
  end({2}, SIGSEGV, 0);
  end({3}, SIGKILL, 0);
  EXPECT_EQ(verdict(), "dead 2");
}

TEST_F(Teardown, ACrashInAnswerToSigtermIsNoCause) {
  wait_for(2);
  end({0, 1, 3}, SIGTERM, kMillisecond);
  end({2}, SIGSEGV, 13 * kMillisecond);
  EXPECT_EQ(verdict(), "");
}

TEST_F(Teardown, AnotherSignalIsTheCauseHoweverSlowlyTheRestFollow) {
  end({2}, SIGINT, kMillisecond);
  for (const int rank : {1, 0, 3}) end({rank}, SIGTERM, 50 * kMillisecond);
  EXPECT_EQ(verdict(), "dead 2");
}

TEST_F(Teardown, AnotherSignalDuringTheTeardownIsAConsequence) {
  end({0}, SIGTERM, kMillisecond);
  end({2}, SIGPIPE, kMillisecond);
  end({1, 3}, SIGTERM, kMillisecond);
  EXPECT_EQ(verdict(), "");
}

TEST_F(Teardown, RanksThatEndOneAfterAnotherAtAnEvenPaceWereEndedTogether) {
  for (const int rank : {1, 0, 3, 2}) end({rank}, SIGKILL, 50 * kMillisecond);
  EXPECT_EQ(verdict(), "");
}

TEST_F(Teardown, OneRankThatIgnoresSigtermMakesNoneOfTheOthersDead) {
  enter(0);
  end({1, 2, 3}, SIGTERM, kMillisecond);
  end({0}, SIGKILL, 3 * kSecond);
  EXPECT_EQ(verdict(), "");
}

TEST_F(Teardown, ARankThatIsSlowToExitIsDeadEvenIfItsPeersThenFail) {
  wait_for(1);
  end({1}, kFailure, 1500 * kMillisecond);
  end({0, 2, 3}, kFailure, 500 * kMillisecond);
  EXPECT_EQ(verdict(), "dead 1");
}

TEST_F(Teardown, AWatchdogThatReachesTheAbsentRankFirstDoesNotMakeItDead) {
  wait_for(1);
  end({1}, SIGABRT, 10 * kSecond);
  end({0, 2, 3}, SIGABRT, 300 * kMillisecond);
  EXPECT_EQ(verdict(), "absent 1");
}

TEST_F(Teardown, TheOnlyEndOnRecordIsTheCauseIfTheRestWereKilledWithTheirAgents) {
  stall_after_ = 60 * kSecond;
  wait_for(1);
  end({1}, kFailure, kMillisecond);
  end({0, 2, 3}, kUnknownStatus, 0);
  for (const int rank : {0, 2, 3}) processes_[rank].log.status.end_slack = 150 * kMillisecond;
  EXPECT_EQ(verdict(), "dead 1");
}

TEST_F(Teardown, TheFirstExitStatusToBeKnownMakesNoRankDead) {
  stall_after_ = 60 * kSecond;
  wait_for(1);
  end({1}, kFailure, 7 * kSecond);
  end({0, 2, 3}, kUnknownStatus, kMillisecond);
  EXPECT_EQ(verdict(), "absent 1");
}

// A rank's closing of a communicator breaks the connections that the others are about to use.
class EarlyClosing : public Teardown {
 protected:
  void SetUp() override {
    Teardown::SetUp();
    closing_ = processes_[1].api().begin(ApiAction::kDestroy, "ncclCommDestroy", world_[1], 0);
    now += 10 * kMillisecond;
  }

  std::string verdict_after_the_others_fail() {
    end({0, 2, 3}, kFailure, 20 * kMillisecond);
    now += 100 * kMillisecond;
    processes_[1].calls().close_communicator(world_[1]);
    processes_[1].api().end(closing_, 0);
    end({1}, 0, 100 * kMillisecond);
    return verdict();
  }

  std::uint64_t closing_ = 0;
};

TEST_F(EarlyClosing, IsTheCauseOfErrorsInTheNextCollective) {
  wait_for(1);
  EXPECT_EQ(verdict_after_the_others_fail(), "left 1");
}

TEST_F(EarlyClosing, IsTheCauseOfErrorsInASplit) {
  constexpr int kRemoteError = 6;
  for (const int rank : {0, 2, 3}) {
    probe::ApiRecorder& api = processes_[rank].api();
    const auto split =
        api.begin(ApiAction::kCreate, "ncclCommSplit", world_[rank], 0, {9, rank, 4});
    now += kMillisecond;
    api.end(split, kRemoteError);
  }
  EXPECT_EQ(verdict_after_the_others_fail(), "left 1");
}

TEST_F(Teardown, AWaitLikeAnEarlierOneIsNoHangWhenTheJobIsKilled) {
  slow_step(4 * kSecond);
  wait_for(1);
  end({0, 1, 2, 3}, SIGKILL, 7 * kSecond);
  EXPECT_EQ(verdict(), "");
}

TEST_F(Teardown, ASlowFirstCallHidesNoHang) {
  slow_step(20 * kSecond, Function::kAllGather);
  for (const int rank : {0, 2, 3}) enter(rank, Function::kAllGather);
  end({0, 1, 2, 3}, SIGKILL, 7 * kSecond);
  EXPECT_EQ(verdict(), "absent 1");
}

TEST_F(Teardown, TheOnlyEarlierCheckpointShowsHowLongOneTakes) {
  for (int rank = 0; rank < 4; ++rank) all_reduce(rank, 8, 300);
  slow_step(20 * kSecond, Function::kAllGather);
  for (const int rank : {0, 2, 3}) enter(rank, Function::kAllGather);
  end({0, 1, 2, 3}, SIGKILL, 7 * kSecond);
  EXPECT_EQ(verdict(), "");
}

TEST_F(Teardown, TheSameWaitIsAHangWhenAWatchdogGivesUpOnIt) {
  slow_step(4 * kSecond);
  wait_for(1);
  end({0, 2, 3}, SIGABRT, 7 * kSecond);
  end({1}, SIGTERM, 100 * kMillisecond);
  EXPECT_EQ(verdict(), "absent 1");
}

TEST_F(Teardown, ARankThatIsBusyElsewhereIsAbsentOnceOthersGiveUpOnIt) {
  enter(0);
  enter(1);
  const std::array pair = {processes_[2].join(2, 0, 2), processes_[3].join(2, 1, 2)};
  for (int step = 0; step < 100; ++step) {
    now += 100 * kMillisecond;
    for (const int rank : {2, 3}) {
      complete(rank, launch(rank, pair[rank - 2], Function::kAllReduce, 8));
    }
  }
  end({0, 1}, kFailure, kMillisecond);
  end({2, 3}, SIGTERM, 100 * kMillisecond);
  EXPECT_EQ(verdict(), "absent 2 3");
}

TEST_F(Teardown, RanksThatExitWithoutClosingAreHealthyIfNobodyNeedsThem) {
  for (const int rank : {0, 1, 2, 3}) enter(rank);
  for (const int rank : {3, 1, 2, 0}) end({rank}, 0, 2 * kSecond);
  EXPECT_EQ(verdict(), "");
}

TEST_F(Teardown, ACycleOfReceivesHasNoMinority) {
  for (int rank = 0; rank < 4; ++rank) enter(rank, Function::kRecv, (rank + 1) % 4);
  EXPECT_EQ(verdict(), "deadlock 0 1 2 3");
}

TEST_F(Teardown, ASendToTheWrongPeerIsUnmatchedAndNoMatterOfOrder) {
  enter(0, Function::kSend, 2);
  enter(1, Function::kRecv, 0);
  enter(2);
  enter(3);
  EXPECT_EQ(verdict(), "unmatched-p2p 0 2");
}

}  // namespace
}  // namespace ringside::simulator
