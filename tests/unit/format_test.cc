#include <gtest/gtest.h>
#include <protozero/pbf_writer.hpp>

#include "base/text.h"
#include "simulator/scenario.h"
#include "storage/changes.h"
#include "storage/columns.h"
#include "storage/folder.h"
#include "storage/segment.h"
#include "storage/segment_file.h"
#include "unit/mutation.h"

namespace ringside {
namespace {

using simulator::Dice;

constexpr int kSeeds = 200;

Signature random_signature(Dice& dice) {
  return {static_cast<Function>(dice.between(1, 10)), static_cast<DataType>(dice.between(1, 12)),
          static_cast<Reduction>(dice.between(0, 6)), dice.between(0, 131071),
          scramble(dice.between(0, 1 << 30)) >> dice.between(30, 63)};
}

Digest digest_of(const std::vector<Signature>& calls, Digest digest = {}) {
  for (const Signature& call : calls) digest.push(call);
  return digest;
}

std::vector<Signature> random_calls(Dice& dice) {
  std::vector<Signature> calls(dice.between(2, 50));
  for (Signature& call : calls) call = random_signature(dice);
  return calls;
}

TEST(Digest, LocatesAndDescribesASoleDifferenceHoweverLate) {
  for (int seed = 0; seed < kSeeds; ++seed) {
    Dice dice(seed);
    Digest earlier;
    earlier.calls = std::uint64_t{1} << dice.between(0, 45);
    const std::vector<Signature> calls = random_calls(dice);
    std::vector<Signature> changed = calls;
    const int index = dice.between(0, static_cast<int>(calls.size()) - 1);
    changed[index] = random_signature(dice);
    const Difference difference =
        sole_difference(digest_of(calls, earlier), digest_of(changed, earlier))
            .value_or(Difference());
    EXPECT_EQ(difference.sequence, earlier.calls + index + 1) << seed;
    EXPECT_TRUE(difference.left == calls[index] && difference.right == changed[index]) << seed;
  }
}

TEST(Digest, TellsEveryFunctionFromEveryOther) {
  for (int one = 0; one < 256; ++one) {
    for (int other = 0; other < one; ++other) {
      const Signature left{static_cast<Function>(one), DataType::kInt8, {}, 3, 1 << 20};
      const Signature right{static_cast<Function>(other), DataType::kInt8, {}, 3, 1 << 20};
      const Difference difference =
          sole_difference(digest_of({left}), digest_of({right})).value_or(Difference());
      ASSERT_TRUE(difference.left == left && difference.right == right) << one << " " << other;
    }
  }
}

TEST(Digest, SeesSwapsAndRepeatsButDoesNotTakeThemForOneDifference) {
  for (int seed = 0; seed < kSeeds; ++seed) {
    Dice dice(seed);
    const Signature one = random_signature(dice);
    const Signature other = random_signature(dice);
    for (const auto& [left, right] :
         {std::pair{digest_of({one, other, other, one}), digest_of({other, one, one, other})},
          std::pair{digest_of({one, one, one}), digest_of({other, other, other})}}) {
      EXPECT_TRUE(left != right && !sole_difference(left, right)) << seed;
    }
  }
}

TEST(Digest, LocatesNoDifferenceBeyondItsCalls) {
  Dice dice(1);
  const Signature same = random_signature(dice);
  Digest left = digest_of({same, random_signature(dice)});
  Digest right = digest_of({same, random_signature(dice)});
  left.calls = right.calls = 1;
  EXPECT_FALSE(sole_difference(left, right));
}

TEST(Digest, MovesBackExactly) {
  Dice dice(1);
  const std::vector<Signature> calls = random_calls(dice);
  Digest digest = digest_of(calls);
  for (std::size_t index = calls.size(); index-- > 1;) digest.pop(calls[index]);
  EXPECT_TRUE(digest == digest_of({calls[0]}));
}

// Gives every column of a row a random value.
struct Scribbler {
  Dice& dice;

  template <class... Fields>
  void operator()(Fields&... fields) {
    (fill(fields), ...);
  }
  void fill(std::string& text) {
    text.assign(dice.between(0, 5), static_cast<char>(dice.between(0, 255)));
  }
  template <std::size_t Size>
  void fill(std::array<char, Size>& text) {
    assign_text(text, std::string(dice.between(0, 99), 'x'));
  }
  template <std::size_t Size>
  void fill(std::array<std::int64_t, Size>& values) {
    for (std::int64_t& value : values) fill(value);
  }
  template <class Integer>
  void fill(Integer& value) {
    value = static_cast<Integer>(scramble(dice.between(0, 1 << 30)) >> (dice.toss() ? 0 : 61));
  }

  template <class Row>
  void change(Row& row) {
    if (dice.toss()) ringside::columns(row, *this);
  }
  template <class Row>
  void change(Table<Row>& table) {
    table.erase_if([&](const Row&) { return dice.between(0, 4) == 0; });
    for (int count = dice.between(0, 4); count > 0; --count) {
      Row row{};
      ringside::columns(row, *this);
      table.put(row);
    }
  }
  template <class Row>
  void change(std::vector<Row>& rows) {
    rows.resize(dice.between(0, 4));
    for (Row& row : rows) ringside::columns(row, *this);
  }
};

void change_at_random(AgentLog& log, Dice& dice) {
  Scribbler scribbler{dice};
  const auto change = [&](int, auto& table) { scribbler.change(table); };
  AgentLog::tables(change, log);
  log.processes.erase(dice.between(1, 12));
  ProcessLog& process = log.processes[dice.between(1, 4)];
  ProcessLog::tables(change, process);
  process.identity.pid |= 1;
}

TEST(Changes, TurnAnyLogIntoAnyOther) {
  for (int seed = 0; seed < kSeeds / 4; ++seed) {
    Dice dice(seed);
    AgentLog written;
    AgentLog read;
    for (int round = 0; round < 12; ++round) {
      const AgentLog before = written;
      change_at_random(written, dice);
      apply_changes(encode_changes(before, written), read);
      ASSERT_TRUE(read == written) << "seed " << seed << ", round " << round;
    }
    EXPECT_EQ(encode_changes(written, written), "");
  }
}

template <class Row>
std::vector<std::string> columns_of(const std::vector<Row>& rows) {
  ColumnWriter writer;
  for (const Row& row : rows) ringside::columns(row, writer);
  std::vector<std::string> columns;
  writer.for_each_column([&](const std::string& column) { columns.push_back(column); });
  return columns;
}
template <class Row>
std::vector<std::string> columns_of(const Row& row) {
  return columns_of(std::vector{row});
}

TEST(ProfileBatch, ComesBackAsItWasWritten) {
  for (int seed = 0; seed < kSeeds; ++seed) {
    Dice dice(seed);
    Scribbler scribbler{dice};
    ProfileBatch written;
    ProfileBatch::tables([&](int, auto& rows) { scribbler.change(rows); }, written);
    Allowance allowance;
    const ProfileBatch read = decode_batch(encode_batch(written), allowance);
    const auto compare = [&](int table, const auto& left, const auto& right) {
      EXPECT_EQ(columns_of(left), columns_of(right)) << "seed " << seed << ", table " << table;
    };
    ProfileBatch::tables(compare, written, read);
  }
}

TEST(Changes, ThatAreGarbledAreRefusedOrReadButNeverCrash) {
  int refused = 0;
  for (int seed = 0; seed < kSeeds * 5; ++seed) {
    Dice dice(seed);
    AgentLog log;
    change_at_random(log, dice);
    std::string changes = encode_changes({}, log);
    changes[dice.between(0, static_cast<int>(changes.size()) - 1)] =
        static_cast<char>(dice.between(0, 255));
    try {
      apply_changes(changes, log);
    } catch (const DamagedData&) {
      ++refused;
    }
  }
  EXPECT_GT(refused, 0);
}

TEST(Changes, ThatWouldFillTheMemoryAreRefused) {
  std::string changes;
  {
    protozero::pbf_writer message(changes);
    protozero::pbf_writer block(message, 1);
    block.add_uint32(1, 20);
    block.add_fixed64(2, 1);
    // A gigabyte of calls, of which only the serials are given.
    block.add_bytes(4, std::string(1024 * kMebibyte / sizeof(CallRecord), '\2'));
  }
  const simulator::ScratchDirectory scratch;
  AgentLog log;
  log.agent.host = "before";
  append_segment(scratch.path() / "state-1", encode_changes({}, log));
  append_segment(scratch.path() / "state-1", changes);

  const Folder folder = read_folder_state(scratch.path());
  EXPECT_EQ(folder.log.agent.host, "before");
  ASSERT_EQ(folder.problems.size(), 1);
  EXPECT_TRUE(
      folder.problems[0].ends_with("state-1 cannot be read to its end: it expands to more than 256 "
                                   "MiB plus 1024 times its size"))
      << folder.problems[0];
}

struct OlderRow {
  int number = 0;

  static void columns(auto& row, auto&& each) { each(row.number); }
};

struct NewerRow {
  int number = 0;
  std::string text;
  int added = -1;

  static void columns(auto& row, auto&& each) { each(row.number, row.text, row.added); }
};

TEST(Columns, AddedLaterAreIgnoredByOldReadersAndDefaultInOldFiles) {
  ColumnWriter writer;
  writer(7, std::string("seven"));
  std::vector<std::string> columns;
  writer.for_each_column([&](const std::string& column) { columns.push_back(column); });
  ColumnReader reader;
  for (const std::string& column : columns) reader.add_column(column);

  OlderRow older;
  reader.read(std::span(&older, 1));
  EXPECT_EQ(older.number, 7);
  NewerRow newer;
  reader.read(std::span(&newer, 1));
  EXPECT_EQ(newer.text, "seven");
  EXPECT_EQ(newer.added, -1);
}

TEST(Segments, CutAnywhereAreIncomplete) {
  const std::string segment = make_segment("some content");
  for (std::size_t size = 0; size < segment.size(); ++size) {
    std::string_view bytes(segment.data(), size);
    EXPECT_FALSE(take_segment(bytes)) << size;
  }
}

TEST(Segments, WithAnyBitFlippedNeverGiveOtherContent) {
  const std::string content = "some content, some content, some more content";
  const std::string segment = make_segment(content);
  for (std::size_t bit = 0; bit < segment.size() * 8; ++bit) {
    std::string damaged = segment;
    damaged[bit / 8] = static_cast<char>(damaged[bit / 8] ^ (1 << bit % 8));
    std::string_view bytes = damaged;
    try {
      EXPECT_EQ(take_segment(bytes).value_or(content), content) << bit;
    } catch (const DamagedData&) {
      continue;
    }
  }
}

TEST(Text, ListsRanksInRuns) {
  EXPECT_EQ(describe_ranks({5}), "rank 5");
  EXPECT_EQ(describe_ranks({0, 1, 2, 3, 4, 6, 7}), "ranks 0-4, 6, 7");
  std::vector<int> even(1000);
  for (int index = 0; index < 1000; ++index) even[index] = 2 * index;
  EXPECT_TRUE(describe_ranks(even).ends_with("28, 30 and 984 more"));
}

TEST(Text, EscapesWhatWouldSteerATerminal) {
  EXPECT_EQ(printable("a\x1b[2J\nb\xc2\x9b é"), "a\\x1b[2J\\x0ab\\u009b é");
}

}  // namespace
}  // namespace ringside
