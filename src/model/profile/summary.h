#pragma once

#include <map>

#include "model/profile/call_tree.h"
#include "model/profile/gpu_totals.h"
#include "model/profile/replay.h"
#include "model/profile/runtime_totals.h"
#include "model/profile/stack_path.h"

namespace ringside {

// What the call trees keep apart.
enum class Grouping : std::uint8_t { kNone, kProcess, kThread };

// A timeline, added up.
class Summary : public TimelineSink {
 public:
  struct Name {
    std::string label;
    // For a function: its line with the most time.
    const CodeFrame* frame = nullptr;
    std::optional<Category> category;
  };

  struct Samples {
    CallTree tree;
    std::uint64_t count = 0;
    std::uint64_t whole = 0;
    // The CPU time, or the blocked time, that the samples cover.
    Nanoseconds time = 0;

    double rate() const { return time > 0 ? static_cast<double>(count) / to_seconds(time) : 0; }
  };

  struct Measure {
    const TimelineSeries* series = nullptr;
    double first = 0;
    double last = 0;
    double minimum = 0;
    double maximum = 0;
    Nanoseconds last_time = 0;
    Nanoseconds first_time = 0;
    // The integral of the value over time, up to `last_time`.
    double integral = 0;

    double mean_until(Nanoseconds end) const {
      const Nanoseconds until = std::max(end, last_time);
      return until > first_time ? (integral + last * to_seconds(until - last_time)) /
                                      to_seconds(until - first_time)
                                : last;
    }
  };

  explicit Summary(Grouping grouping) : grouping_(grouping) {}

  // Replays the timeline, which must have this summary as its sink.
  void add_up(Timeline& timeline);

  const Name& name_of(const ProfileEntry& entry) const { return names_[entry.name - 1]; }

  CallTree regions;
  CallTree ranges;
  Samples running;
  Samples blocked;
  GpuTotals gpu;
  RuntimeTotals runtimes;
  std::map<std::string, std::uint64_t, std::less<>> marks;
  std::uint64_t stray_ends = 0;
  // By the series' id.
  std::map<std::uint32_t, Measure> measures;
  std::vector<const TimelineProcess*> processes;
  std::size_t threads = 0;

 private:
  enum class NameKind : std::uint8_t { kProcess, kThread, kFunction, kRegion, kUntimed };

  struct ThreadState {
    std::vector<std::uint32_t> open_regions;
    Nanoseconds last_change = 0;
    // By name.
    std::map<std::uint32_t, std::int64_t> untimed_calls;
    // Visits are timed on a clock that only samples advance.
    StackPath path;
    std::vector<std::pair<std::uint32_t, Nanoseconds>> visits;
    Nanoseconds sampled_time = 0;
    bool is_blocked = false;
  };

  void begin_region(const TimelineThread& thread, const TimelineRegion& region) override;
  void end_region(const TimelineThread& thread, std::span<const TimelineRegion> open,
                  std::size_t index, Nanoseconds time, Ending ending) override;
  void add_range(const TimelineProcess& process, const TimelineRegion& range, Nanoseconds end,
                 Ending ending) override;
  void add_mark(const TimelineThread& thread, const TimelineMark& mark) override;
  void add_untimed_calls(const TimelineThread& thread, const std::string& function,
                         Category category, std::int64_t count) override;
  void add_sample(const TimelineThread& thread, const StackSample& sample) override;
  void add_point(const TimelineSeries& series, Nanoseconds time, double value) override;
  void add_gpu_activity(const TimelineGpuActivity& done) override { gpu.add(done); }
  void add_gpu_counter(const TimelineGpuCounter& counted) override { gpu.add(counted); }
  void finish_thread(const TimelineThread& thread) override;
  void finish_process(const TimelineProcess& process) override;

  std::uint32_t name(NameKind kind, std::uint64_t id);
  std::uint32_t name(const TimelineRegion& region);
  std::uint32_t root(CallTree& tree, const TimelineProcess& process, const TimelineThread* thread);
  void count_self_time(ThreadState& state, Nanoseconds time);
  void move_to(const TimelineThread& thread, ThreadState& state, const CallStack* stack);

  Grouping grouping_;
  TextInterner region_names_;
  PairInterner name_ids_;
  std::vector<Name> names_;
  std::unordered_map<std::uint32_t, ThreadState> states_;
  // By the stack's id.
  std::vector<Nanoseconds> stack_times_;
};

}  // namespace ringside
