// Recordings that are damaged beneath their checksums go through all that reads them.
// simulator/fuzzing.h says how to run these for longer.
#include <fmt/format.h>
#include <gtest/gtest.h>

#include <bit>
#include <sstream>

#include "agent/metrics/prometheus.h"
#include "agent/rings/recovery.h"
#include "analysis/diagnose.h"
#include "base/subprocess.h"
#include "base/text.h"
#include "cli/verdicts/verdict.h"
#include "interpret/nccl/proxy_trace.h"
#include "interpret/profile/selection.h"
#include "report/html/page.h"
#include "report/json.h"
#include "report/profile/exports.h"
#include "report/profile/report_json.h"
#include "report/text.h"
#include "report/top.h"
#include "simulator/process.h"
#include "simulator/simulation.h"
#include "simulator/training_recorder.h"
#include "storage/changes.h"
#include "storage/plausible.h"
#include "storage/segment.h"
#include "storage/segment_file.h"
#include "unit/mutation.h"

namespace ringside::simulator {
namespace {

struct FolderContent {
  AgentLog state;
  AgentLog history = {};
  std::vector<ProfileBatch> profile = {};
};
using Specimen = std::vector<FolderContent>;

Specimen unpack_fixture(const std::string& name) {
  const ScratchDirectory scratch;
  run_command({.arguments = {"tar", "xJf", RINGSIDE_TEST_DATA "/format-1/" + name + ".tar.xz", "-C",
                             scratch.path()},
               .timeout = 600 * kSecond});
  Specimen specimen;
  for (const Folder& folder : read_with_rings(scratch.path()).folders) {
    FolderContent& content = specimen.emplace_back(FolderContent{folder.log});
    replay_file(folder.path / kHistoryName, [&](std::string_view changes, std::size_t /*size*/) {
      apply_changes(changes, content.history);
    });
    replay_file(numbered_file(folder.path, kProfilePrefix, 1),
                [&](std::string_view batch, std::size_t size) {
                  Allowance allowance(size);
                  content.profile.push_back(decode_batch(batch, allowance));
                });
  }
  return specimen;
}

// What each process did between its calls.
ProfileBatch profile_between_calls(const AgentLog& log) {
  ProfileBatch batch;
  batch.status = {log.agent.heartbeat, kMillisecond, SampleClock::kPerf};
  batch.texts = {{"step"}, {std::string(metric::kRunQueueWait)}};
  batch.places = {{1, Language::kPython, "load", "train.py", 7, "", "", 0}};
  batch.stacks = {{0, 1}, {1, 1}};
  for (const auto& [process_id, process] : log.processes) {
    const auto id = static_cast<std::uint32_t>(batch.processes.size() + 1);
    const std::int32_t pid = process.identity.pid;
    Nanoseconds last = process.identity.started;
    batch.processes.push_back({id, pid, 0, "python", -1, last, 0, 0, 0, ""});
    batch.threads.push_back({id, id, pid, "main", 0});
    for (const CallRecord& call : process.calls) {
      if (call.called <= last) continue;
      batch.events.push_back({id, last, EventKind::kBegin, Category::kRegions, 1});
      batch.events.push_back({id, call.called, EventKind::kEnd});
      batch.samples.push_back({id, call.called, call.called - last, 1 + id % 2, 1, 0, 1, 1000});
      batch.points.push_back(
          {id, 0, 2, Unit::kSeconds, 1, last, std::bit_cast<std::uint64_t>(to_seconds(last))});
      batch.gpu_activities.push_back(
          {id, 0, 1, {.kind = gpu::ActivityKind::kKernel, .begin = last, .end = call.called}});
      last = std::max(call.called, call.kernel_ended);
    }
  }
  return batch;
}

Specimen specimen_of(const Recording& recording) {
  Specimen specimen;
  for (const Folder& folder : recording.folders) specimen.push_back({folder.log});
  return specimen;
}

// Small ones, of every kind of finding.
std::vector<Specimen> make_specimens() {
  std::vector<Specimen> specimens;
  for (const char* name : {"agent", "creation", "profile", "gpu", "setup"}) {
    specimens.push_back(unpack_fixture(name));
  }
  Dice dice(1);
  for (const Recipe& recipe : recipes()) {
    if (recipe.fault == Fault::kNone) continue;
    Scenario scenario;
    while (scenario.rank_count() < 3) scenario = make_scenario(recipe, dice, 4);
    specimens.push_back(specimen_of(simulate(scenario, dice)));
  }
  for (const Trouble trouble : {Trouble::kLateHost, Trouble::kSlowGpu, Trouble::kSlowLink}) {
    for (const Style style : {Style::kOverlapped, Style::kHalo}) {
      if (style == Style::kHalo && trouble != Trouble::kLateHost) continue;
      Specimen& specimen = specimens.emplace_back(
          specimen_of(record_training({.style = style,
                                       .steps = 14,
                                       .ranks_per_host = 2,
                                       .trouble = trouble,
                                       .size = trouble == Trouble::kSlowLink ? 100.0 : 1.0})));
      for (FolderContent& folder : specimen) folder.profile = {profile_between_calls(folder.state)};
    }
  }
  return specimens;
}

// Pass to Row::columns. It changes one column, if the row has so many.
struct ColumnMutator {
  Dice& dice;
  std::size_t column = 0;
  bool is_relative = false;
  std::uint64_t number = 0;

  template <class... Fields>
  void operator()(Fields&... fields) {
    std::size_t index = 0;
    ((index++ == column % sizeof...(fields) ? change(fields) : void()), ...);
  }
  void change(std::string& text) {
    std::string_view packed = text;
    if (text.starts_with("RSEG") && text.size() > 100) {
      std::string topology = take_segment(packed).value_or("");
      mutate_text(topology, dice);
      text = make_segment(topology);
    } else if (!is_relative) {
      text = dice.toss() ? kHostileText : "";
    } else {
      mutate_text(text, dice);
    }
  }
  template <std::size_t Size>
  void change(std::array<char, Size>& text) {
    assign_text(text, dice.toss() ? kHostileText : "");
  }
  template <std::size_t Size>
  void change(std::array<std::int64_t, Size>& values) {
    change(values[dice.between(0, Size - 1)]);
  }
  template <class Integer>
  void change(Integer& value) {
    value = static_cast<Integer>((is_relative ? static_cast<std::uint64_t>(value) : 0) + number);
  }
};

// Rows are counted from the end, where those that decide a verdict are.
struct RowMutator {
  ColumnMutator columns;
  int first = 0;
  int count = 1;
  bool removes = false;

  template <class Row>
  void change(Row& row) {
    removes ? void(row = {}) : ringside::columns(row, columns);
  }
  // A table's rows need not stay in order, since it is only written.
  template <template <class...> class Rows, class Row, class... Rest>
  void change(Rows<Row, Rest...>& rows) {
    if (rows.empty()) return;
    const auto end = rows.end() - first % static_cast<int>(rows.size());
    const auto begin = end - std::min<std::ptrdiff_t>(count, end - rows.begin());
    if (!removes) {
      std::for_each(begin, end, [&](Row& row) { change(row); });
    } else if constexpr (sizeof...(Rest) == 0) {
      rows.erase_if([&](const Row& row) { return &row >= &*begin && &row <= &*(end - 1); });
    } else {
      rows.erase(begin, end);
    }
  }
};

void for_each_table(Specimen& specimen, auto&& visit) {
  for (FolderContent& folder : specimen) {
    AgentLog::tables(visit, folder.state);
    for (auto& [id, process] : folder.state.processes) ProcessLog::tables(visit, process);
    for (auto& [id, process] : folder.history.processes) visit(0, process.calls);
    for (ProfileBatch& batch : folder.profile) ProfileBatch::tables(visit, batch);
  }
}

// Each change is to one row or to all, and in one process or in all.
void mutate_tables(Specimen& specimen, Dice& dice) {
  if (dice.between(0, 15) == 0) specimen.erase(specimen.begin(), specimen.end() - 1);
  // Large tables are chosen more often.
  std::vector<std::pair<int, const void*>> choices;
  for_each_table(specimen, [&](int number, const auto& table) {
    std::size_t weight = 1;
    if constexpr (requires { table.size(); }) weight = 2 * std::bit_width(table.size());
    choices.insert(choices.end(), weight, {number, &table});
  });
  for (int count = 1 << dice.between(1, 5); count > 0; --count) {
    const bool is_whole_column = dice.toss();
    RowMutator mutator{{dice, static_cast<std::size_t>(dice.between(0, 9999)), dice.toss(),
                        dice.toss() ? odd_number(dice) : dice.between(-1, dice.toss() ? 2 : 16)},
                       is_whole_column ? 0 : dice.between(0, dice.toss() ? 2 : 9999),
                       is_whole_column ? 9999 : 1,
                       dice.between(0, 15) == 0};
    const auto chosen = choices[dice.between(0, static_cast<int>(choices.size()) - 1)];
    const bool is_everywhere = dice.between(0, 2) == 0;
    for_each_table(specimen, [&](int number, auto& table) {
      if (number == chosen.first && (is_everywhere || &table == chosen.second)) {
        mutator.change(table);
      }
    });
  }
}

void save_specimen(const Specimen& specimen, const Path& directory, Dice& dice) {
  for (std::size_t index = 0; index < specimen.size(); ++index) {
    const FolderContent& content = specimen[index];
    const Path folder = directory / fmt::format("node{}", index);
    create_private_directory(folder);
    const auto append = [&](const char* file, std::string bytes) {
      if (dice.between(0, 15) == 0) mutate_bytes(bytes, dice);
      if (!bytes.empty()) append_segment(folder / file, bytes);
    };
    append("state-1", encode_changes({}, content.state));
    append(kHistoryName, encode_changes({}, content.history));
    for (const ProfileBatch& batch : content.profile) append("profile-1", encode_batch(batch));
  }
}

void expect_only_text(const std::string& text) {
  const std::size_t at = text.find('\x1b');
  EXPECT_EQ(at, std::string::npos) << printable(text.substr(text.rfind('\n', at) + 1, 200));
}

void expect_json_text(const std::string& json) {
  expect_only_text(json);
  EXPECT_EQ(json.find('\xff'), std::string::npos);
}

void report_on(const Attempts& attempts, const Job* job, Dice& dice) {
  Selection selection = job != nullptr ? select_job(attempts, *job) : select_run(attempts, 0);
  if (dice.between(0, 3) == 0) selection.from += dice.milliseconds(0, 1000);
  selection.to = std::max(selection.from, selection.to);
  std::ostringstream out;
  const int format = dice.between(0, 7);
  if (format < 2) write_perfetto(selection, out);
  if (format == 2) write_folded(selection, Grouping::kThread, out);
  if (format == 3) write_sqlite(selection, ":memory:");
  if (format <= 3) return;
  Verdict verdict = make_full_verdict(attempts, job);
  if (job != nullptr) diagnose_speed(*job, verdict.diagnosis);
  const Report report(verdict, selection, dice.toss() ? Grouping::kNone : Grouping::kProcess);
  expect_only_text(report_as_text(report, true));
  const RankProfiles profiles(selection);
  const RunComparison comparison = compare_runs({report, profiles}, {report, profiles}, "");
  expect_json_text(report_as_json(report, comparison));
  EXPECT_EQ(report_as_html(report, profiles, comparison, "").find("</script>\""),
            std::string::npos);
}

// As the commands do. Returns the kind of the first finding.
std::string read_with_every_command(const Path& directory, Dice& dice) {
  Recording recording;
  try {
    recording = read_with_rings(directory, {.with_history = dice.toss()});
  } catch (const std::runtime_error& error) {
    const std::string_view message = error.what();
    EXPECT_TRUE(message.find(directory.native()) != std::string::npos ||
                message.ends_with("use a newer Ringside"))
        << message;
    return "refused";
  }
  for (const Folder& folder : recording.folders) AgentMetrics("", "").update(folder.log, {});
  const Attempts attempts = build_attempts(std::move(recording));
  const Verdict verdict = choose_verdict(attempts, 0);
  const std::vector<OtherProcess> processes = attempts.process_trees();
  expect_only_text(verdict_as_text(verdict) + details_as_text(verdict, processes));
  if (verdict.job != nullptr && verdict.job->world_size > 1000) return "large";
  expect_json_text(verdict_as_json(verdict, &processes));
  for (const std::string& line : table_lines(make_top_view(verdict).rows, 0, 10, 200)) {
    expect_only_text(line);
  }
  std::ostringstream out;
  if (verdict.job != nullptr) write_proxy_trace(attempts, *verdict.job, out);
  report_on(attempts, verdict.job, dice);
  const std::vector<Finding>& findings = verdict.diagnosis.findings;
  return findings.empty() ? "none" : name_of(findings[0].kind);
}

TEST(FuzzRecordings, WithAnyValuesInTheirTablesAreExplainedOrRefused) {
  const std::vector<Specimen> specimens = make_specimens();
  for (const Specimen& specimen : specimens) {
    Folder sound{"", specimen[0].state, {}};
    remove_implausible(sound);
    EXPECT_TRUE(sound.problems.empty());
  }
  std::set<std::string> outcomes;
  for (Seeds seeds(150); seeds.next();) {
    SCOPED_TRACE(seeds.seed());
    Dice dice(seeds.seed());
    const ScratchDirectory scratch;
    Specimen specimen = specimens[seeds.seed() % specimens.size()];
    mutate_tables(specimen, dice);
    save_specimen(specimen, scratch.path(), dice);
    outcomes.insert(read_with_every_command(scratch.path(), dice));
  }
  RecordProperty("outcomes", testing::PrintToString(outcomes));
  EXPECT_GT(outcomes.size(), 5);
}

// So no length of a job brings its files to the limit.
TEST(SoundRecordings, ExpandFarLessThanIsAllowed) {
  for (const Specimen& specimen : make_specimens()) {
    for (const FolderContent& folder : specimen) {
      const std::string changes = encode_changes({}, folder.state);
      Allowance allowance(make_segment(changes).size() / 10);
      allowance.spend(Allowance::kForAnyFile);
      AgentLog log;
      EXPECT_NO_THROW(apply_changes(changes, log, allowance));
    }
  }
}

// Rank 1 has made one call fewer.
void fill_ring(SimulatedProcess& process, int rank) {
  const probe::Handle world = process.join(7, rank, 2);
  process.api().end(
      process.api().begin(ApiAction::kCreate, "ncclCommInitRank", {}, 0, {7, rank, 2}), 0);
  for (int number = rank; number < 6; ++number, now += kMillisecond) {
    const probe::Handle call = process.calls().launch(
        world, {}, {}, {number == 2 ? Function::kSend : Function::kAllReduce}, {});
    const probe::Handle kernel = process.calls().start_kernel(call, now);
    const probe::Handle operation = process.proxies().queue(world, call, {rank, 1 - rank, 1}, {});
    process.proxies().begin(operation);
    if (rank == 0 && number == 5) break;
    process.proxies().finish(operation);
    process.calls().end_kernel(kernel);
  }
  process.ring().status.heartbeat = now + 100 * kSecond;
}

// Only the start of each table is in use. The rest is a hole in the file.
void save_mutated_ring(const Ring& ring, const Path& path, Dice& dice) {
  const Descriptor file = create_private_file(path);
  ASSERT_EQ(ftruncate(file.get(), sizeof ring), 0);
  const auto save = [&](const auto& first, std::size_t size) {
    const auto* begin = reinterpret_cast<const char*>(&first);
    std::string bytes(begin, size);
    while (dice.between(0, 2) == 0) {
      const std::uint64_t value = dice.toss() ? odd_number(dice) : dice.between(0, 8);
      const int width = pick(dice, {1, 4, 8, 8});
      std::memcpy(&bytes[dice.between(0, static_cast<int>(size) / width - 1) * width], &value,
                  width);
    }
    const off_t place = begin - reinterpret_cast<const char*>(&ring);
    ASSERT_EQ(pwrite(file.get(), bytes.data(), size, place), static_cast<ssize_t>(size));
  };
  save(ring.identity, offsetof(RingIdentity, environment));
  save(ring.status, sizeof ring.status);
  save(ring.communicators, sizeof(CommunicatorSlot));
  save(ring.lanes, 2 * sizeof(LaneSlot));
  save(ring.calls[1], 6 * sizeof(CallSlot));
  save(ring.proxy_operations[1], 6 * sizeof(ProxySlot));
  save(ring.api, offsetof(ApiSlots, calls));
  save(ring.api.calls[1], offsetof(ApiSlot, message));
}

TEST(FuzzRings, WithAnyWordsAreExplainedOrRefused) {
  now = 1000 * kSecond;
  std::vector<SimulatedProcess> processes;
  processes.reserve(2);
  for (const int rank : {0, 1}) fill_ring(processes.emplace_back(identity_of(rank)), rank);
  std::set<std::string> outcomes;
  for (Seeds seeds(60); seeds.next();) {
    SCOPED_TRACE(seeds.seed());
    Dice dice(seeds.seed());
    const ScratchDirectory scratch;
    for (const int rank : {0, 1}) {
      const Path folder = scratch.path() / fmt::format("node{}", rank);
      create_private_directory(folder);
      save_mutated_ring(processes[rank].ring(), folder / "1.ring", dice);
    }
    outcomes.insert(read_with_every_command(scratch.path(), dice));
  }
  EXPECT_TRUE(outcomes.contains("absent"));
}

}  // namespace
}  // namespace ringside::simulator
