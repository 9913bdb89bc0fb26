#pragma once

#include "base/procfs.h"
#include "storage/log.h"

namespace ringside {

// Marks the processes that the kernel has killed for lack of memory. Only root may read whom it
// kills, so each kill on the node is put down to the first process that vanished at that time.
class OutOfMemoryWatch {
 public:
  // `clock_shifts` says how far each process's clock is ahead of ours.
  void look(AgentLog& log, const std::map<std::uint64_t, Nanoseconds>& clock_shifts);

 private:
  std::uint64_t kills_ = count_out_of_memory_kills();
  Nanoseconds last_look_ = monotonic_now();
  // The kills that no process has been found for, and between which times they were.
  std::uint64_t unclaimed_ = 0;
  Nanoseconds earliest_ = 0;
  Nanoseconds latest_ = 0;
};

}  // namespace ringside
