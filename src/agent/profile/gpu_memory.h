#pragma once

#include "agent/profile/followed.h"

namespace ringside {

// What a program has allocated on each GPU. Allocations and releases arrive out of order, so they
// wait here for those that came before them.
class GpuMemory {
 public:
  struct Change {
    // A release has the size, device and kind of memory of its allocation.
    gpu::Activity activity;
    // The device's total afterwards. Nothing for host memory, and for what was never allocated.
    std::optional<std::uint64_t> allocated;
  };

  void add(const gpu::Activity& activity) { waiting_.emplace(activity.begin, activity); }
  std::optional<Change> take_next(Nanoseconds until);

 private:
  std::multimap<Nanoseconds, gpu::Activity> waiting_;
  std::unordered_map<std::uint64_t, gpu::Activity> by_address_;
  std::map<gpu::BusId, std::uint64_t> by_device_;
};

}  // namespace ringside
