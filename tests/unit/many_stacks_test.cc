// The stacks of a very large job, as a verdict shows them.
#include <gtest/gtest.h>

#include "analysis/diagnose.h"
#include "model/builder.h"
#include "report/text.h"

namespace ringside {
namespace {

constexpr int kRanks = 10'000;
constexpr Nanoseconds kBegin = 1000 * kSecond;

// It has stood still for a minute, in a function of the user's under one of the framework's.
ProcessBuilder still_rank(int rank, const char* function) {
  Process process{.id = rank + 1U,
                  .host = "node",
                  .pid = 100,
                  .started = kBegin,
                  .observed = kBegin + 80 * kSecond,
                  .stall_after = 60 * kSecond};
  process.snapshot.still_since = kBegin + 15 * kSecond;
  process.snapshot.taken = process.observed;
  // Ranks that poll are caught at different lines of the framework.
  process.frames.put(
      {0, 100, "", Language::kPython, "poll", "/site-packages/loader.py", rank % 7, ""});
  process.frames.put({1, 100, "", Language::kPython, function, "/job/train.py", 12, ""});
  ProcessBuilder builder(std::move(process));
  builder.join({.id = 1, .number = rank, .size = kRanks, .created = kBegin});
  return builder;
}

TEST(ManyStacks, FitOneScreenWithTheOddOneFirst) {
  std::vector<ProcessBuilder> ranks;
  ranks.reserve(kRanks);
  for (int rank = 0; rank < kRanks; ++rank) {
    ranks.push_back(still_rank(rank, rank == 7777 ? "upload" : rank < 8 ? "save" : "next_batch"));
  }
  const std::vector<Job> jobs = build_jobs(std::move(ranks));
  const std::string text = verdict_as_text({jobs.data(), 1, 1, diagnose(jobs.at(0))});

  EXPECT_LT(std::ranges::count(text, '\n'), 24) << text;
  const std::size_t odd =
      text.find("rank 7777 (node, pid 100) stands still in its own code, at upload");
  const std::size_t few = text.find("ranks 0-7 stand still, at save");
  const std::size_t most = text.find("ranks 8-7776, 7778-9999 stand still, at next_batch");
  EXPECT_TRUE(odd < few && few < most && most != std::string::npos) << text;
}

}  // namespace
}  // namespace ringside
