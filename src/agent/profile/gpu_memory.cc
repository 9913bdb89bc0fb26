#include "agent/profile/gpu_memory.h"

namespace ringside {

std::optional<GpuMemory::Change> GpuMemory::take_next(Nanoseconds until) {
  constexpr std::size_t kMostKept = 1 << 20;
  if (waiting_.empty() || (waiting_.begin()->first > until && waiting_.size() < kMostKept)) {
    return std::nullopt;
  }
  Change change{waiting_.extract(waiting_.begin()).mapped(), std::nullopt};
  gpu::Activity& activity = change.activity;
  const bool is_release = activity.kind == gpu::ActivityKind::kRelease;
  const auto is_on_device = [](const gpu::Activity& each) { return each.to != gpu::Memory::kHost; };
  // An allocation at an address that is in use shows that a release was lost.
  if (const auto earlier = by_address_.extract(activity.address)) {
    const gpu::Activity& allocation = earlier.mapped();
    if (is_on_device(allocation)) by_device_[allocation.device] -= allocation.bytes;
    if (is_release) {
      activity.bytes = allocation.bytes;
      activity.device = allocation.device;
      activity.to = allocation.to;
    }
  } else if (is_release || activity.address == 0 || by_address_.size() >= kMostKept) {
    return change;
  }
  if (!is_release) by_address_[activity.address] = activity;
  if (is_on_device(activity)) {
    change.allocated = by_device_[activity.device] += is_release ? 0 : activity.bytes;
  }
  return change;
}

}  // namespace ringside
