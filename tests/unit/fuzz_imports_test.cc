// Whatever a job has left behind is read or refused with a message. simulator/fuzzing.h says how to
// run this for longer.
#include <gtest/gtest.h>

#include "base/subprocess.h"
#include "cli/verdicts/imported.h"
#include "import/log/search.h"
#include "report/json.h"
#include "report/text.h"
#include "unit/mutation.h"

namespace ringside::simulator {
namespace {

// Of the formats that the real jobs lack. An @ stands for the rank.
constexpr auto kWrittenFiles = std::to_array<std::string_view>({
    "Process 1@: python\nPython v3.11\n\nThread 1@ (idle): \"MainThread\"\n    recv "
    "(torch/distributed/distributed_c10d.py:9)\n        Arguments:\n            src: 1\n    main "
    "(train.py:@)\n",
    R"([{"pid": 1@, "os_thread_id": 1@, "active": false, "frames": [{"name": "barrier",
      "filename": "distributed_c10d.py", "line": 9, "locals": [{"name": "src", "repr": "1"}]}]}])",
    R"({"communicators_count": 1, "communicators": [{"hash": "0xab", "size": 3, "ranks": [
      {"rank": 0, "host": "a", "pid": 10, "collective_counts": {"AllReduce": 5}},
      {"rank": 1, "host": "a", "pid": 11, "collective_counts": {"AllReduce": 4}}],
      "missing_ranks": [{"rank": 2, "host": "a", "pid": 12}]}]})",
    R"({"distributedInfo": {"rank": @, "world_size": 3}, "baseTimeNanoseconds": 5, "traceEvents": [
      {"cat": "cuda_runtime", "name": "cudaLaunchKernel", "ts": 1@0, "args": {"correlation": 1}},
      {"cat": "kernel", "name": "ncclDevKernel_AllReduce", "tid": 7, "ts": 200, "dur": 9,
       "args": {"correlation": 1, "Process Group Name": "0"}},
      {"cat": "user_annotation", "name": "gloo:barrier", "ts": 30@, "dur": 5.5}]})",
    "createT:1, <77:3:0>, [fu,pr,pa,tb,ck]:4,2,1,4096,512, @->1(R), chan:0, status:RECEIVING, "
    "ns:4, "
    "nb:8, po:4, ke:0, trans:0, flushed:0, recvd:0, done:0\n",
    "@: n@:1@:1@ [0] NCCL INFO ncclCommInitRank comm 0xc rank @ nranks 3 commId 0xab - Init "
    "COMPLETE\n@: n@:1@:1@ [0] NCCL INFO Using network Socket\n@: n@:1@:1@ [0] NCCL INFO Reduce: "
    "opCount 0 count 8 datatype 7 op 0 root @ comm 0xc [nranks=3]\n",
    "srun: error: n@: tasks 0-@: Killed\n-- Process @ terminated with the following error:\n"
    "Traceback (most recent call last):\n  File \"a.py\", line 1, in f\nKeyError: 1\n",
});

// Each is the files of one job, of one kind or of all.
std::vector<std::vector<Path>> sample_jobs(const Path& scratch) {
  std::vector<std::vector<Path>> jobs;
  for (const auto& archive : std::filesystem::directory_iterator(RINGSIDE_TEST_DATA "/dumps")) {
    if (archive.path().extension() != ".xz") continue;
    const Path job = scratch / archive.path().stem();
    create_private_directory(job);
    run_command({.arguments = {"tar", "-C", job, "-xf", archive.path()}, .timeout = 60 * kSecond});
    std::vector<Path> folders = {job};
    for (const std::string& kind : list_directory(job)) folders.push_back(job / kind);
    for (const Path& folder : folders) {
      std::vector<Path>& files = jobs.emplace_back();
      for (const auto& file : std::filesystem::recursive_directory_iterator(folder)) {
        if (file.is_regular_file()) files.push_back(file.path());
      }
      std::ranges::sort(files);
    }
  }
  std::ranges::sort(jobs);
  for (const std::string_view pattern : kWrittenFiles) {
    std::vector<Path>& files = jobs.emplace_back();
    for (const char rank : {'0', '1', '2'}) {
      std::string text(pattern);
      std::ranges::replace(text, '@', rank);
      save_file(files.emplace_back(scratch / (std::to_string(jobs.size()) + "-rank" + rank)), text);
    }
  }
  return jobs;
}

void change_a_number(std::string& text, Dice& dice) {
  const std::size_t first =
      text.find_first_of("0123456789", dice.between(0, static_cast<int>(text.size())));
  if (first == std::string::npos) return;
  const auto number =
      static_cast<std::int64_t>(dice.toss() ? odd_number(dice) : dice.between(0, 9));
  text.replace(first, text.find_first_not_of("0123456789", first) - first, std::to_string(number));
}

TEST(FuzzImports, GiveAVerdictOrAMessage) {
  const ScratchDirectory scratch;
  const std::vector<std::vector<Path>> jobs = sample_jobs(scratch.path());
  int with_findings = 0;
  for (Seeds seeds(400); seeds.next();) {
    SCOPED_TRACE(seeds.seed());
    Dice dice(seeds.seed());
    const auto any_of = [&](const auto& list) {
      return list[dice.between(0, static_cast<int>(list.size()) - 1)];
    };
    std::vector<Path> files = any_of(jobs);
    if (dice.between(0, 3) == 0) std::ranges::copy(any_of(jobs), std::back_inserter(files));
    const Path changed = any_of(files);
    const std::string original = read_text(changed);
    std::string text = original;
    for (int count = dice.between(1, 12); count > 0; --count) {
      if (dice.between(0, 4) > 0 && !text.starts_with('\x80')) {
        change_a_number(text, dice);
      } else if (dice.between(0, 2) == 0) {
        text.starts_with('\x80') ? mutate_bytes(text, dice) : mutate_text(text, dice);
      }
    }
    save_file(changed, text);
    try {
      const importer::Imported imported = importer::import_job(files);
      const Verdict verdict = make_imported_verdict(imported);
      const std::vector<OtherProcess> others;
      const std::string shown = verdict_as_text(verdict) + details_as_text(verdict, others);
      EXPECT_EQ((shown + verdict_as_json(verdict, &others)).find('\x1b'), std::string::npos);
      with_findings += verdict.diagnosis.findings.empty() ? 0 : 1;
    } catch (const std::runtime_error& error) {
      EXPECT_EQ(typeid(error), typeid(std::runtime_error)) << error.what();
    }
    save_file(changed, original);
  }
  EXPECT_GT(with_findings, 0);
}

TEST(PhraseSearch, FindsTheFirstPhraseAtAnyPlace) {
  constexpr auto kPhrases = std::to_array<std::string_view>({"abababab", "bbaabbaab", "aaabaaab"});
  const importer::PhraseSearch search(kPhrases);
  for (Seeds seeds(2000); seeds.next();) {
    Dice dice(seeds.seed());
    std::string text(dice.between(0, 120), 'a');
    for (char& letter : text) letter = dice.toss() ? 'a' : 'b';
    std::size_t first = std::string::npos;
    for (const std::string_view phrase : kPhrases) first = std::min(first, text.find(phrase));
    ASSERT_EQ(search.find(text), first) << text;
  }
}

}  // namespace
}  // namespace ringside::simulator
