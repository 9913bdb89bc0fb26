#include "model/profile/runtime_totals.h"

#include <algorithm>

#include "base/types/runtimes.h"

namespace ringside {
namespace {

template <class Value>
std::optional<Value> annotation_of(const TimelineRegion& region, std::string_view key) {
  const auto found = std::ranges::find(region.annotations, key, &Annotation::key);
  const Value* value =
      found != region.annotations.end() ? std::get_if<Value>(&found->value) : nullptr;
  return value != nullptr ? std::optional(*value) : std::nullopt;
}

bool has_team(std::string_view name) {
  return name.starts_with(region_prefix::kParallel) || name.starts_with(region_prefix::kTeams);
}

// The innermost of OpenMP's regions with such a name, or null.
const TimelineRegion* innermost_openmp(std::span<const TimelineRegion> open,
                                       bool (*is_wanted)(std::string_view name)) {
  const auto found = std::find_if(open.rbegin(), open.rend(), [&](const TimelineRegion& each) {
    return each.category == Category::kOpenMp && is_wanted(each.name);
  });
  return found != open.rend() ? &*found : nullptr;
}

}  // namespace

Nanoseconds RuntimeTotals::Barrier::waited() const {
  Nanoseconds total = 0;
  for (const auto& [id, each] : threads) total += each.waited;
  return total;
}

std::string RuntimeTotals::Barrier::main_parallel() const {
  const auto most =
      std::ranges::max_element(parallels, {}, [](const auto& each) { return each.second; });
  return most != parallels.end() ? most->first : "";
}

void RuntimeTotals::add_openmp(const TimelineThread& thread, std::span<const TimelineRegion> outer,
                               const TimelineRegion& region, Nanoseconds duration, Ending ending) {
  if (region.name.starts_with(region_prefix::kTask)) {
    const TimelineRegion* around = innermost_openmp(outer, [](std::string_view) { return true; });
    if (around != nullptr && around->name.starts_with(region_prefix::kBarrier)) {
      time_in_tasks_[around->id] += duration;
    }
  }
  const auto tasks = time_in_tasks_.extract(region.id);
  // An idle worker reports the end of its last barrier only when there is more work.
  if (ending == Ending::kStillOpen || ending == Ending::kEndLost) return;
  if (has_team(region.name)) parallel_times_[region.name] += duration;
  if (!region.name.starts_with(region_prefix::kBarrier)) return;
  Barrier& barrier = barriers[region.name];
  ++barrier.arrivals;
  BarrierThread& own = barrier.threads[thread.id];
  own.thread = &thread;
  const Nanoseconds waited = duration - (tasks ? tasks.mapped() : 0);
  own.waited += waited;
  if (const TimelineRegion* parallel = innermost_openmp(outer, has_team)) {
    barrier.parallels[parallel->name] += waited;
    own.number = annotation_of<std::int64_t>(*parallel, annotation_key::kThreadNumber);
  }
}

void RuntimeTotals::add(const TimelineThread& thread, std::span<const TimelineRegion> open,
                        std::size_t index, Nanoseconds end, Ending ending) {
  const TimelineRegion& region = open[index];
  const Nanoseconds duration = end - region.begin;
  if (region.category == Category::kLocks) {
    waiters_[thread.id] = &thread;
    lock_waits[{region.name,
                annotation_of<std::string>(region, annotation_key::kAwaitedSite).value_or(""),
                thread.id,
                annotation_of<std::int64_t>(region, annotation_key::kAwaitedThread).value_or(0)}]
        .add(duration);
  }
  if (region.category != Category::kOpenMp && region.category != Category::kKokkos) return;
  if (region.category == Category::kOpenMp) {
    add_openmp(thread, open.first(index), region, duration, ending);
  }
  const auto is_any = [&](std::initializer_list<const char*> prefixes) {
    return std::ranges::any_of(prefixes,
                               [&](const char* prefix) { return region.name.starts_with(prefix); });
  };
  if (is_any({region_prefix::kKokkosFor, region_prefix::kKokkosReduce, region_prefix::kKokkosScan,
              region_prefix::kTargetKernel})) {
    kernels[region.name].times.add(duration);
  } else if (is_any({region_prefix::kKokkosCopy, region_prefix::kTargetCopy})) {
    Work& copy = copies[region.name];
    copy.times.add(duration);
    copy.bytes += annotation_of<std::int64_t>(region, annotation_key::kBytes).value_or(0);
  }
}

void RuntimeTotals::add_thread(const TimelineThread& thread) {
  if (!lock_waits.empty()) threads_[{thread.process->id, thread.tid}] = &thread;
}

double RuntimeTotals::share_of(const Barrier& barrier) const {
  Nanoseconds whole = 0;
  for (const auto& [name, waited] : barrier.parallels) {
    if (const auto time = parallel_times_.find(name); time != parallel_times_.end()) {
      whole += time->second;
    }
  }
  return whole > 0
             ? std::min(static_cast<double>(barrier.waited()) / static_cast<double>(whole), 1.0)
             : 0;
}

const TimelineThread* RuntimeTotals::awaited(const LockWait& wait) const {
  const auto found = threads_.find({waiter(wait).process->id, wait.awaited_tid});
  return found != threads_.end() ? found->second : nullptr;
}

}  // namespace ringside
