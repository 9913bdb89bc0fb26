#pragma once

#include <map>
#include <unordered_map>

#include "model/profile/call_tree.h"
#include "model/profile/timeline.h"

namespace ringside {

// The regions of OpenMP, Kokkos and locks, added up by what they mean.
class RuntimeTotals {
 public:
  struct BarrierThread {
    const TimelineThread* thread = nullptr;
    // As omp_get_thread_num gave it.
    std::optional<std::int64_t> number;
    // Without the tasks that it ran meanwhile.
    Nanoseconds waited = 0;
  };

  struct Barrier {
    // The waits by parallel region. A function with a barrier may be called from several.
    std::map<std::string, Nanoseconds> parallels;
    std::uint64_t arrivals = 0;
    // By the thread's id.
    std::map<std::uint32_t, BarrierThread> threads;

    Nanoseconds waited() const;
    // The one with the most waiting, or "".
    std::string main_parallel() const;
  };

  struct Work {
    Durations times;
    std::uint64_t bytes = 0;
  };

  struct LockWait {
    std::string call;
    // Where the other thread took the lock, came to the barrier or gave the signal; may be empty.
    std::string awaited_call;
    std::uint32_t waiter = 0;
    // 0 if it is not known.
    std::int64_t awaited_tid = 0;

    auto operator<=>(const LockWait&) const = default;
  };

  // For a region that ends.
  void add(const TimelineThread& thread, std::span<const TimelineRegion> open, std::size_t index,
           Nanoseconds end, Ending ending);
  void add_thread(const TimelineThread& thread);

  bool is_empty() const {
    return barriers.empty() && kernels.empty() && copies.empty() && lock_waits.empty();
  }
  // How much of its parallel regions' time, over all threads, was spent waiting there; or 0.
  double share_of(const Barrier& barrier) const;
  const TimelineThread& waiter(const LockWait& wait) const { return *waiters_.at(wait.waiter); }
  // Null if it has recorded nothing.
  const TimelineThread* awaited(const LockWait& wait) const;

  // These are by the regions' names.
  std::map<std::string, Barrier> barriers;
  std::map<std::string, Work> kernels;
  std::map<std::string, Work> copies;
  std::map<LockWait, Durations> lock_waits;

 private:
  void add_openmp(const TimelineThread& thread, std::span<const TimelineRegion> outer,
                  const TimelineRegion& region, Nanoseconds duration, Ending ending);

  std::unordered_map<std::string, Nanoseconds> parallel_times_;
  // By the id of a barrier's region that is open.
  std::unordered_map<std::uint64_t, Nanoseconds> time_in_tasks_;
  std::unordered_map<std::uint32_t, const TimelineThread*> waiters_;
  // By the process's id and the tid.
  std::map<std::pair<std::uint32_t, std::int64_t>, const TimelineThread*> threads_;
};

}  // namespace ringside
