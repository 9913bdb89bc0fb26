#pragma once

#include "agent/helper_process.h"
#include "agent/rings/collector.h"

namespace ringside {

// Records the node, and the set-up of each process that uses NCCL or RCCL. Nobody waits for it, so
// a process that ends within a second may go without.
class SetupRecorder {
 public:
  SetupRecorder(const RunSettings& settings, Collector& collector);

  // Stores what the helpers have found, and starts those that are due, without waiting.
  void poll();
  void take_results();

 private:
  struct Schedule {
    LibraryStage stage = LibraryStage::kUnused;
    Nanoseconds next = kNever;
    Nanoseconds pause = 0;
  };

  bool is_due(std::uint64_t process, LibraryStage stage);

  Collector& collector_;
  bool wants_node_;
  std::optional<HelperTask> node_task_;
  std::optional<HelperTask> process_task_;
  std::map<std::uint64_t, Schedule> schedules_;
};

}  // namespace ringside
