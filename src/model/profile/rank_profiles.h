// A timeline added up rank by rank, so that ranks and runs can be compared.
#pragma once

#include <map>

#include "model/profile/replay.h"

namespace ringside {

inline bool is_communication_kernel(std::string_view name) {
  return name.starts_with("nccl") || name.starts_with("rccl") || name.starts_with("msccl");
}

// How a GPU spent the time from its first kernel's start to its last one's end.
struct GpuOverlap {
  Nanoseconds computing = 0;
  Nanoseconds both = 0;
  Nanoseconds communicating = 0;
  Nanoseconds idle = 0;
};

class RankProfiles : public TimelineSink {
 public:
  // The main thread, running or blocked; the main threads of the rank's other processes, such as
  // data loaders; every thread while it runs; and the regions.
  enum View : std::uint8_t { kMainThread, kOtherProcesses, kRunning, kRegions, kViews };

  // All ranks share one call tree. A node comes after its parent, and node 0 is the root.
  struct Node {
    std::uint32_t parent = 0;
    std::uint32_t name = 0;
    bool is_python = false;
  };
  // Inclusive time by node.
  using Times = std::unordered_map<std::uint32_t, Nanoseconds>;

  // A rank with its child processes or, if nothing has a rank, a process.
  struct Subject {
    std::optional<int> rank;
    std::string label;
    std::array<Times, kViews> times;
  };
  struct Gpu {
    std::optional<int> rank;
    std::string label;
    GpuOverlap overlap;
  };

  explicit RankProfiles(const Selection& selection);

  const std::string& name_of(std::uint32_t node) const { return names_[nodes[node].name]; }

  std::vector<Node> nodes{1};
  // Both are sorted by rank.
  std::vector<Subject> subjects;
  std::vector<Gpu> gpus;
  // Time by the innermost Python function or, without one, the innermost outside the C library.
  // Only main threads count as blocked, since other threads mostly wait for work.
  std::map<std::string, Nanoseconds> running_in;
  std::map<std::string, Nanoseconds> blocked_in;

 private:
  // The begin and end of each kernel.
  struct Kernels {
    std::vector<std::pair<Nanoseconds, Nanoseconds>> computing;
    std::vector<std::pair<Nanoseconds, Nanoseconds>> communicating;
  };
  struct StackTimes {
    Nanoseconds running = 0;
    Nanoseconds main_running = 0;
    Nanoseconds main_blocked = 0;
  };
  struct ProcessTotals {
    std::unordered_map<const CallStack*, StackTimes> stacks;
    Times regions;
    std::map<gpu::BusId, Kernels> kernels;
  };

  void end_region(const TimelineThread& thread, std::span<const TimelineRegion> open,
                  std::size_t index, Nanoseconds time, Ending ending) override;
  void add_range(const TimelineProcess& process, const TimelineRegion& range, Nanoseconds end,
                 Ending ending) override;
  void add_sample(const TimelineThread& thread, const StackSample& sample) override;
  void add_gpu_activity(const TimelineGpuActivity& done) override;
  void finish_process(const TimelineProcess& process) override;

  std::uint32_t child(std::uint32_t parent, std::string_view name);
  std::uint32_t node_of(const CallStack& stack);
  void add_with_callers(Times& times, std::uint32_t node, Nanoseconds time) const;
  void add_stacks(const TimelineProcess& process, const ProcessTotals& totals, Subject& subject);
  void add_gpus(const TimelineProcess& process, ProcessTotals& totals);

  TextInterner names_;
  PairInterner node_ids_;
  // By the stack's id.
  std::unordered_map<std::uint32_t, std::uint32_t> stack_nodes_;
  std::unordered_map<std::uint32_t, ProcessTotals> totals_;
  // By whether it lacks a rank, and then the rank or the process's id.
  std::map<std::pair<bool, std::int64_t>, Subject> by_key_;
  // By host and pid.
  std::set<std::pair<std::string, std::int32_t>> communicating_;
  // By host, pid and bus id, since one process can drive several GPUs.
  std::map<std::tuple<std::string, std::int32_t, std::string>, int> gpu_ranks_;
};

}  // namespace ringside
