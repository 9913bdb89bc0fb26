// Adds up what a late rank and its like did in the periods when it was late.
#pragma once

#include <map>
#include <set>

#include "analysis/slow/pace.h"
#include "base/interner.h"
#include "model/profile/timeline.h"

namespace ringside {

class ProfileComparison : public TimelineSink {
 public:
  // The late rank's, and that of its like together.
  struct Shares {
    double own = 0;
    double usual = 0;

    double difference() const { return own - usual; }
  };
  using ByName = std::map<std::string, Shares, std::less<>>;

  // A tree of functions. Where a stack has Python, it has only that and the innermost function.
  struct Stacks {
    struct Node {
      // An index plus one, or 0.
      std::uint32_t caller = 0;
      std::size_t depth = 0;
      // The place in the function that has most of the late rank's time, and by how much.
      const CodeFrame* frame = nullptr;
      double lead = 0;
      Shares time;
    };
    std::vector<Node> nodes;
    PairInterner ids;
    // The time sampled of processes' main threads.
    Shares whole;
  };

  ProfileComparison(const Job& job, const Slowness& slowness, Nanoseconds origin);

  // The time compared.
  Shares whole() const;
  // Of a process's or a GPU's series; of a total, its rate. Zeros unless both sides have it.
  Shares mean_of(std::string_view series) const;

  // Of the ranks' own processes, and of their children, such as data loaders.
  Stacks of_rank;
  Stacks of_workers;
  ByName regions;
  ByName kernels;

 private:
  struct Point {
    const TimelineSeries* series = nullptr;
    Nanoseconds time = 0;
    double value = 0;
  };
  struct Mean {
    Shares sum;
    Shares time;
  };

  void begin_region(const TimelineThread& /*thread*/, const TimelineRegion& /*region*/) override {}
  void end_region(const TimelineThread& thread, std::span<const TimelineRegion> open,
                  std::size_t index, Nanoseconds time, Ending ending) override;
  void add_range(const TimelineProcess& process, const TimelineRegion& range, Nanoseconds end,
                 Ending ending) override;
  void add_mark(const TimelineThread& /*thread*/, const TimelineMark& /*mark*/) override {}
  void add_sample(const TimelineThread& thread, const StackSample& sample) override;
  void add_point(const TimelineSeries& series, Nanoseconds time, double value) override;
  void add_gpu_activity(const TimelineGpuActivity& done) override;
  void finish_thread(const TimelineThread& /*thread*/) override {}
  void finish_process(const TimelineProcess& process) override;

  // How much of this time is in the periods.
  double overlap(Nanoseconds begin, Nanoseconds end) const;
  // Null for a rank that is not compared.
  double Shares::*side_of(std::optional<int> rank) const;
  bool is_ranks_own(const TimelineProcess& process) const;
  void add_time(ByName& times, const TimelineProcess& process, std::string_view name,
                Nanoseconds begin, Nanoseconds end) const;
  void add_to_mean(const Point& point, Nanoseconds end, double value);

  int late_rank_;
  std::map<int, const Rank*> ranks_;
  // Those that make calls, by rank.
  std::set<std::pair<int, std::int32_t>> calling_threads_;
  std::vector<std::pair<Nanoseconds, Nanoseconds>> periods_;
  std::map<std::uint32_t, Point> last_points_;
  std::map<std::string, Mean, std::less<>> means_;
};

}  // namespace ringside
