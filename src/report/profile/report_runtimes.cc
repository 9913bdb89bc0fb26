#include "report/profile/report_runtimes.h"

#include <algorithm>

#include "base/text.h"

namespace ringside {
namespace {

using Barrier = RuntimeTotals::Barrier;
using BarrierThread = RuntimeTotals::BarrierThread;
using RuntimeWork = RuntimeTotals::Work;

Nanoseconds time_in(const Durations& times) { return times.total; }
Nanoseconds time_in(const RuntimeWork& work) { return work.times.total; }
Nanoseconds time_in(const Barrier& barrier) { return barrier.waited(); }

// `make(key, value)` for each entry, the most time first.
template <class Map>
auto longest_first(const Map& map, auto make) {
  auto entries = transformed(map, [](const auto& entry) { return &entry; });
  std::ranges::stable_sort(entries, std::greater(),
                           [](const auto* entry) { return time_in(entry->second); });
  return transformed(entries, [&](const auto* entry) { return make(entry->first, entry->second); });
}

std::string heading_of_times() {
  return fmt::format("{:>9}{:>9}{:>9}{:>9}", "total", "count", "mean", "max");
}

std::string row_of_times(const std::string& label, const Durations& times) {
  return fmt::format("{:>9}{:>9}{:>9}{:>9}  {}", brief_time(times.total), times.count,
                     brief_time(times.mean()), brief_time(times.maximum), label);
}

void write_barriers(const RuntimeTotals& totals, TextTables& text) {
  const auto row = [&](const std::string& name, const Barrier& barrier) {
    const auto [least, most] = std::ranges::minmax(
        transformed(barrier.threads, [](const auto& entry) { return entry.second; }), {},
        &BarrierThread::waited);
    std::string label = text.shortened(name);
    // Among threads that wait about equally, the least is chance.
    if (least.number && least.waited < most.waited / 2) {
      const std::optional<int>& rank = least.thread->process->rank;
      label += fmt::format("; thread {}{} waits least", *least.number,
                           rank ? fmt::format(" of rank {}", *rank) : "");
    }
    return fmt::format("{:>9}{:>8.0f}%{:>9}{:>9}{:>9}  {}", brief_time(barrier.waited()),
                       100 * totals.share_of(barrier), barrier.threads.size(),
                       brief_time(least.waited), brief_time(most.waited), label);
  };
  text.table("Waiting at OpenMP barriers, and its share of the parallel region",
             fmt::format("{:>9}{:>9}{:>9}{:>9}{:>9}", "total", "share", "threads", "least", "most"),
             longest_first(totals.barriers, row));
}

void write_lock_waits(const RuntimeTotals& totals, TextTables& text) {
  std::map<std::string, Durations> by_calls;
  std::map<std::string, Durations> by_threads;
  for (const auto& [wait, times] : totals.lock_waits) {
    const std::string other_call =
        wait.awaited_call.empty() ? "" : ", for " + text.shortened(wait.awaited_call);
    by_calls[text.shortened(wait.call) + other_call].merge(times);
    const TimelineThread& waiter = totals.waiter(wait);
    const TimelineThread* awaited = totals.awaited(wait);
    const std::string other =
        wait.awaited_tid == 0
            ? "an unknown thread"
            : fmt::format("{} {}", awaited != nullptr ? awaited->name : "thread", wait.awaited_tid);
    by_threads[fmt::format("{} {} for {}, in {}", waiter.name, waiter.tid, other,
                           waiter.process->label())]
        .merge(times);
  }
  text.table("Waits for other threads, by call", heading_of_times(),
             longest_first(by_calls, row_of_times));
  text.table("Waits for other threads, by thread", heading_of_times(),
             longest_first(by_threads, row_of_times));
}

Json times_as_json(const Durations& times) {
  return {{"count", times.count},
          {"total", to_seconds(times.total)},
          {"maximum", to_seconds(times.maximum)}};
}

Json thread_as_json(const TimelineThread& thread) {
  return {
      {"rank", or_null(thread.process->rank)}, {"pid", thread.process->pid}, {"tid", thread.tid}};
}

}  // namespace

void write_runtimes(const RuntimeTotals& totals, TextTables& text) {
  write_barriers(totals, text);
  const auto row = [&](const std::string& name, const RuntimeWork& work) {
    return row_of_times(
        text.shortened(name) + (work.bytes > 0 ? ", " + describe_bytes(work.bytes) : ""),
        work.times);
  };
  text.table("Kernels of Kokkos and OpenMP, on the host", heading_of_times(),
             longest_first(totals.kernels, row));
  text.table("Copies of Kokkos and OpenMP, on the host", heading_of_times(),
             longest_first(totals.copies, row));
  write_lock_waits(totals, text);
}

Json runtimes_as_json(const RuntimeTotals& totals) {
  const auto barrier_as_json = [&](const std::string& name, const Barrier& barrier) {
    const auto threads = transformed(barrier.threads, [](const auto& entry) {
      Json json = thread_as_json(*entry.second.thread);
      json["number"] = or_null(entry.second.number);
      json["total"] = to_seconds(entry.second.waited);
      return json;
    });
    return Json{{"name", name},
                {"parallel", or_null(barrier.main_parallel())},
                {"count", barrier.arrivals},
                {"total", to_seconds(barrier.waited())},
                {"share", totals.share_of(barrier)},
                {"threads", threads}};
  };
  const auto work_as_json = [](const std::string& name, const RuntimeWork& work) {
    Json json = {{"name", name}};
    json.update(times_as_json(work.times));
    if (work.bytes > 0) json["bytes"] = work.bytes;
    return json;
  };
  const auto wait_as_json = [&](const RuntimeTotals::LockWait& wait, const Durations& times) {
    Json json = {{"name", wait.call}};
    json.update(thread_as_json(totals.waiter(wait)));
    json["for_tid"] = wait.awaited_tid != 0 ? Json(wait.awaited_tid) : Json();
    json["for_call"] = or_null(wait.awaited_call);
    json.update(times_as_json(times));
    return json;
  };
  return {{"barriers", longest_first(totals.barriers, barrier_as_json)},
          {"kernels", longest_first(totals.kernels, work_as_json)},
          {"copies", longest_first(totals.copies, work_as_json)},
          {"lock_waits", longest_first(totals.lock_waits, wait_as_json)}};
}

}  // namespace ringside
