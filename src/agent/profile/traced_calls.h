#pragma once

#include <unordered_map>

#include "agent/profile/buffer_reader.h"
#include "agent/profile/followed.h"

namespace ringside {

// The names of the functions that one thread has called, and its counts of the calls that it has
// not timed. probe/host/calls.h has the rules.
class TracedCalls {
 public:
  void define(BufferRecord& record);
  // Null if it has not been defined.
  const std::shared_ptr<RegionName>* find(std::uint32_t name) const;

  void add_counts(const buffer::CallCounts& counts);
  // Records how the counts have changed.
  void read_counts(ProfileContext& context, const FollowedThread& thread,
                   const BufferReader& buffer, std::uint64_t ticks);
  // Once the thread has ended.
  void free_counts(BufferReader& buffer) const;

 private:
  struct Counts {
    buffer::CallCounts place;
    std::array<std::uint64_t, buffer::kBlockWords> recorded{};
  };

  std::unordered_map<std::uint32_t, std::shared_ptr<RegionName>> names_;
  // By their first name.
  std::unordered_map<std::uint32_t, Counts> counts_;
};

}  // namespace ringside
