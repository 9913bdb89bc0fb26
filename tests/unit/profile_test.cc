#include <gtest/gtest.h>

#include <cmath>
#include <map>
#include <set>

#include "agent/profile/buffer_reader.h"
#include "model/profile/call_tree.h"
#include "simulator/scenario.h"

namespace ringside {
namespace {

constexpr int kProfileSeeds = 100;

// Makes random nested visits, and keeps each one for a plain reckoning.
class RandomVisits {
 public:
  explicit RandomVisits(int seed) : dice_(seed) {
    for (int count = 0; count < 5; ++count) visit(CallTree::kRoot, {});
  }

  CallTree tree;
  std::map<std::uint32_t, std::vector<Nanoseconds>> lengths;
  std::map<std::uint32_t, Nanoseconds> self;
  std::map<std::uint32_t, Nanoseconds> total;

 private:
  Nanoseconds visit(std::uint32_t parent, std::set<std::uint32_t> above) {
    const std::uint32_t name = dice_.between(1, 6);
    const std::uint32_t node = tree.child(parent, name);
    const Nanoseconds own = dice_.between(0, 1'000'000);
    above.insert(name);
    self[name] += own;
    for (const std::uint32_t each : above) total[each] += own;
    Nanoseconds length = own;
    while (above.size() < 4 && dice_.between(0, 1) == 0) length += visit(node, above);
    tree[node].self += own;
    tree[node].visits.add(length);
    lengths[name].push_back(length);
    return length;
  }

  simulator::Dice dice_;
};

double plain_deviation(const std::vector<Nanoseconds>& lengths, double mean) {
  double squares = 0;
  for (const Nanoseconds length : lengths) {
    squares += std::pow(static_cast<double>(length) - mean, 2);
  }
  return std::sqrt(squares / static_cast<double>(lengths.size()));
}

TEST(FlatProfile, AgreesWithAPlainReckoningOfEveryVisit) {
  for (int seed = 0; seed < kProfileSeeds; ++seed) {
    RandomVisits made(seed);
    const std::vector<ProfileEntry> flat = flatten(made.tree.in_order());
    ASSERT_EQ(flat.size(), made.lengths.size()) << seed;
    for (const ProfileEntry& entry : flat) {
      const std::vector<Nanoseconds>& lengths = made.lengths[entry.name];
      const auto [least, most] = std::minmax_element(lengths.begin(), lengths.end());
      EXPECT_TRUE(entry.visits.count == lengths.size() && entry.visits.minimum == *least &&
                  entry.visits.maximum == *most && entry.self == made.self[entry.name] &&
                  entry.total == made.total[entry.name])
          << seed;
      EXPECT_NEAR(entry.visits.deviation(), plain_deviation(lengths, entry.visits.mean()), 1e-3)
          << seed;
    }
  }
}

TEST(EventBuffer, ReadingAScribbledOneEndsAndStaysWithinIt) {
  constexpr std::uint32_t kBlocks = 8;
  std::size_t records = 0;
  for (int seed = 0; seed < kProfileSeeds; ++seed) {
    simulator::Dice dice(seed);
    std::vector<std::uint64_t> memory(buffer::file_size(kBlocks) / 8);
    const buffer::View view{reinterpret_cast<buffer::Header*>(memory.data()), kBlocks};
    view.header->blocks_used = dice.between(0, 2 * kBlocks);
    for (std::uint64_t* word = view.block(0); word != view.block(kBlocks); ++word) {
      *word = buffer::Head{static_cast<buffer::Kind>(dice.between(1, 31)), 0,
                           static_cast<std::uint32_t>(dice.between(0, 4095) >> dice.between(0, 12)),
                           static_cast<std::uint64_t>(dice.between(0, 2 * kBlocks))}
                  .packed();
    }
    const auto* end = reinterpret_cast<const char*>(view.block(kBlocks));
    StreamReader reader(view, dice.between(0, kBlocks - 1));
    for (std::size_t count = 0; const auto record = reader.next(UINT64_MAX); ++count, ++records) {
      ASSERT_TRUE(count < memory.size() && record->payload.data() + record->payload.size() <= end)
          << seed;
    }
  }
  EXPECT_GT(records, kProfileSeeds);
}

}  // namespace
}  // namespace ringside
