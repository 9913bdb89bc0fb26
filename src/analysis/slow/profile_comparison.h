// Adds up what a straggler and its peers did in the periods when it was late.
#pragma once

#include <map>
#include <set>

#include "analysis/slow/results.h"
#include "base/interner.h"
#include "model/profile/timeline.h"

namespace ringside {

class ProfileComparison : public TimelineSink {
 public:
  // The straggler's figure, and that of its peers together.
  struct Shares {
    double own = 0;
    double usual = 0;

    double difference() const { return own - usual; }
  };
  using ByName = std::map<std::string, Shares, std::less<>>;

  // A call tree. A stack that has Python keeps only those frames and the innermost one.
  struct Stacks {
    struct Node {
      // An index plus one, or 0.
      std::uint32_t caller = 0;
      std::size_t depth = 0;
      // The function's line with most of the straggler's time, and its lead in the vote for that.
      const CodeFrame* frame = nullptr;
      double lead = 0;
      Shares time;
    };
    std::vector<Node> nodes;
    PairInterner ids;
    // The sampled time of the processes' main threads.
    Shares whole;
  };

  ProfileComparison(const Job& job, const Slowness& slowness, Nanoseconds origin);

  // The time compared.
  Shares whole() const;
  // The mean of a process's or a GPU's series, or a total's rate. Zeros unless both sides have it.
  Shares mean_of(std::string_view series) const;

  // The stacks of the ranks' own processes, and of their children, such as data loaders.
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

  void end_region(const TimelineThread& thread, std::span<const TimelineRegion> open,
                  std::size_t index, Nanoseconds time, Ending ending) override;
  void add_range(const TimelineProcess& process, const TimelineRegion& range, Nanoseconds end,
                 Ending ending) override;
  void add_sample(const TimelineThread& thread, const StackSample& sample) override;
  void add_point(const TimelineSeries& series, Nanoseconds time, double value) override;
  void add_gpu_activity(const TimelineGpuActivity& done) override;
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
  // The rank and thread id of each thread that makes calls.
  std::set<std::pair<int, std::int32_t>> calling_threads_;
  std::vector<std::pair<Nanoseconds, Nanoseconds>> periods_;
  std::map<std::uint32_t, Point> last_points_;
  std::map<std::string, Mean, std::less<>> means_;
};

}  // namespace ringside
