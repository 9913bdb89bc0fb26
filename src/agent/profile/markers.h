#pragma once

#include "agent/profile/buffer_reader.h"
#include "agent/profile/followed.h"
#include "agent/profile/site_labels.h"
#include "agent/profile/traced_calls.h"
#include "base/machine.h"

namespace ringside {

// Turns what one thread has marked into events. The probe numbers its regions by depth, so they
// come out balanced whatever was paused, lost or outside the time windows.
class MarkerDecoder {
 public:
  MarkerDecoder(ProfileContext& context, std::shared_ptr<FollowedThread> thread, SiteLabels& sites)
      : context_(context), thread_(std::move(thread)), sites_(sites) {}

  void decode(BufferRecord& record);
  // After the records up to `ticks`. The last reading frees the counts.
  void read_call_counts(BufferReader& buffer, std::uint64_t ticks, bool is_last);

 private:
  void begin_region(const std::shared_ptr<RegionName>& name, std::uint32_t depth);
  void begin_call(std::uint32_t number);
  void end_region(std::uint8_t nesting, std::uint32_t depth, EventKind kind);
  void annotate(BufferRecord& record);
  void trace_step(const buffer::ProxyStage& stage);
  void add(EventKind kind, Category category, std::string_view text, std::uint64_t value = 0);

  ProfileContext& context_;
  std::shared_ptr<FollowedThread> thread_;
  SiteLabels& sites_;
  std::array<std::shared_ptr<RegionName>, 256> names_;
  TracedCalls calls_;
  // By nesting: the depth of the next call, which its record has no room for.
  std::array<std::uint32_t, buffer::kNestings> call_depths_{};
  // The range that each proxy step is in.
  std::unordered_map<std::uint64_t, std::uint64_t> open_steps_;
  // Consecutive ids compress well. The random start keeps them apart from other threads' ids.
  std::uint64_t last_step_range_ = random_id();
  std::unordered_map<std::uint64_t, CachedId> step_names_;
};

// For a thread that has ended, or called exec.
void abandon_regions(ProfileContext& context, FollowedThread& thread, Nanoseconds time);
// For the start of each profile file.
void repeat_open_regions(ProfileContext& context, const FollowedThread& thread);

}  // namespace ringside
