// In seeded exchanges, the verdict names the peer and the tag of the one message that is left out.
#include <gtest/gtest.h>

#include <algorithm>
#include <random>

#include "analysis/diagnose.h"
#include "model/builder.h"

namespace ringside {
namespace {

constexpr Library kTagged{.name = "Tagged", .matches_by_tag = true};
constexpr int kRanks = 4;

struct Message {
  int peer = 0;
  int tag = 0;

  bool operator==(const Message&) const = default;
};

// In each round, rank 0 waits for all its messages at once. Each side has its own order of tags.
class Exchange {
 public:
  explicit Exchange(unsigned seed) : random_(seed) {
    for (int rank = 0; rank < kRanks; ++rank) {
      ranks_.emplace_back(Process{.id = rank + 1U, .started = now_, .observed = 1060 * kSecond})
          .join({.id = 1, .number = rank, .size = kRanks, .library = &kTagged, .created = now_});
      for (int tag = below(3); rank > 0 && tag >= 0; --tag) received_.push_back({rank, tag});
      if (rank > 0 && below(2) == 0) post(0, Function::kRecv, {rank, 99}, State::kQueued);
    }
    sent_ = received_;
    std::ranges::shuffle(received_, random_);
    std::ranges::shuffle(sent_, random_);
    left_out = sent_[below(std::ssize(sent_))];
    for (int round = below(2) * 40; round > 0; --round) add_round(State::kDone);
    add_round(State::kRunning);
    for (ProcessBuilder& each : ranks_) forget_old_calls(each);
  }

  std::vector<Finding> findings() {
    jobs_ = build_jobs(std::move(ranks_));
    return diagnose(jobs_.at(0)).findings;
  }

  Message left_out;

 private:
  int below(std::ptrdiff_t limit) { return static_cast<int>(random_() % limit); }

  void post(int rank, Function function, const Message& message, State state) {
    ranks_[rank].add(0, {.function = function,
                         .peer = message.peer,
                         .detail = message.tag,
                         .state = state,
                         .evidence = Evidence::kHostCall,
                         .on_host = true,
                         .nonblocking = true,
                         .called = ++now_,
                         .ended = state == State::kDone ? round_ends_ : 0});
  }

  void add_round(State receives) {
    round_ends_ = now_ + kMillisecond;
    for (const Message& each : received_) post(0, Function::kRecv, each, receives);
    for (const Message& each : sent_) {
      if (receives == State::kDone || each != left_out) {
        post(each.peer, Function::kSend, {0, each.tag}, State::kDone);
      }
    }
    now_ = round_ends_;
  }

  // As in a recording, which lists only the recent and the unfinished calls.
  void forget_old_calls(ProcessBuilder& rank) {
    const std::uint64_t kept = 10 + below(60);
    const std::uint64_t made = rank.operations.size();
    std::erase_if(rank.operations, [&](const Operation& call) {
      return call.state == State::kDone && call.serial + kept < made;
    });
  }

  std::mt19937 random_;
  Nanoseconds now_ = 1000 * kSecond;
  Nanoseconds round_ends_ = 0;
  std::vector<Message> received_;
  std::vector<Message> sent_;
  std::vector<ProcessBuilder> ranks_;
  std::vector<Job> jobs_;
};

TEST(MessageTags, TheMessageThatIsLeftOutIsNamed) {
  for (unsigned seed = 0; seed < 300; ++seed) {
    SCOPED_TRACE(seed);
    Exchange exchange(seed);
    const std::vector<Finding> findings = exchange.findings();
    ASSERT_EQ(findings.size(), 1U);
    EXPECT_EQ(findings[0].culprits, std::vector{exchange.left_out.peer});
    EXPECT_EQ(findings[0].call.value_or(CallReference()).tag, exchange.left_out.tag);
  }
}

}  // namespace
}  // namespace ringside
