// Whether a process that is in no call stands still in its own code. That takes two looks at its
// stacks, between which neither its program nor any other process of the job has got anywhere.
#pragma once

#include <map>

#include "inspect/stacks/stacks.h"
#include "storage/log.h"

namespace ringside {

// All of the program's threads are blocked, with no end in sight.
bool may_stand_still(const ProcessLog& process, const Stacks& stacks);

// Since the stacks that `process` has.
bool has_run_since(const ProcessLog& process, const Stacks& stacks);

// Tells whether any of the job's processes on this node computes, reads or writes.
class TreeActivity {
 public:
  // Returns whether one has since the last look. The first look says that one has.
  bool look(const std::vector<TreeRecord>& living);
  Nanoseconds last_look() const { return last_look_; }
  void forget() { *this = {}; }

 private:
  struct Usage {
    double cpu_seconds = 0;
    std::uint64_t bytes = 0;
  };

  // By serial.
  std::map<std::uint64_t, Usage> usage_;
  Nanoseconds last_look_ = 0;
};

}  // namespace ringside
