#include "agent/profile/traced_calls.h"

#include "abi/shared_memory.h"

namespace ringside {

void TracedCalls::define(BufferRecord& record) {
  const auto name = static_cast<std::uint32_t>(record.take<std::uint64_t>() % buffer::kCallNames);
  if (record.head.detail >= buffer::kNestings) return;
  names_[name] =
      std::make_shared<RegionName>(RegionName{std::string(record.payload), record.head.detail, {}});
}

const std::shared_ptr<RegionName>* TracedCalls::find(std::uint32_t name) const {
  const auto found = names_.find(name);
  return found != names_.end() ? &found->second : nullptr;
}

void TracedCalls::add_counts(const buffer::CallCounts& counts) {
  if (counts.first_name < buffer::kCallNames && counts.first_name % buffer::kBlockWords == 0) {
    counts_.try_emplace(counts.first_name, Counts{counts});
  }
}

void TracedCalls::read_counts(ProfileContext& context, const FollowedThread& thread,
                              const BufferReader& buffer, std::uint64_t ticks) {
  if (counts_.empty()) return;
  // A later time would put the thread's next events out of order.
  const Nanoseconds time = std::max(thread.last_event, thread.first_seen);
  const bool is_wanted = context.settings.windows.contain(
      thread.row.ended != 0 || ticks == UINT64_MAX ? time : context.clock.time_at(ticks));
  for (auto& [first_name, counts] : counts_) {
    const std::uint64_t* words = buffer.block(counts.place.block);
    for (std::uint32_t index = 0; words != nullptr && index < buffer::kBlockWords; ++index) {
      const std::uint64_t change = shared::load(words[index]) - counts.recorded[index];
      const std::shared_ptr<RegionName>* known = change != 0 ? find(first_name + index) : nullptr;
      if (known == nullptr) continue;
      counts.recorded[index] += change;
      if (!is_wanted) continue;
      RegionName& name = **known;
      context.out.add(EventRow{
          thread.row.id, time, EventKind::kUntimedCalls, buffer::category_of(name.nesting),
          context.out.cached(name.id, [&] { return context.out.text(name.text); }), 0, change});
    }
  }
}

void TracedCalls::free_counts(BufferReader& buffer) const {
  for (const auto& [first_name, counts] : counts_) buffer.free_block(counts.place.block);
}

}  // namespace ringside
