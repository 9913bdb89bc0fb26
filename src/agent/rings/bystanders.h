#pragma once

#include <map>

#include "agent/rings/process_tree.h"
#include "storage/log.h"

namespace ringside {

// Keeps tables for the processes that a launcher has given a rank, until that rank has a ring. If
// it never joins the others, a verdict can then say where it is and what it does.
class Bystanders {
 public:
  // After each scan of the process tree.
  void update(const ProcessTree& tree, AgentLog& log);

 private:
  struct Seen {
    pid_t pid = 0;
    // The variables are read again after an exec. A sandbox may show only the name change.
    std::string name;
    EnvironmentRange environment;
    std::string variables;
    // The id of the process's tables; 0 if it has none.
    std::uint64_t id = 0;
  };

  void examine(const TreeRecord& process, Seen& seen, AgentLog& log);

  std::map<std::uint64_t, Seen> seen_;
};

}  // namespace ringside
