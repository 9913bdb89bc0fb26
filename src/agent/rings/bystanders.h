#pragma once

#include <map>

#include "storage/log.h"

namespace ringside {

// Keeps tables for the processes that a launcher has given a rank, until that rank has a ring. If
// it never joins the others, a verdict can then say where it is and what it does.
class Bystanders {
 public:
  // After each scan of the process tree.
  void update(AgentLog& log);

 private:
  struct Seen {
    pid_t pid = 0;
    // The name changes with exec, and so may the variables.
    std::string name;
    std::string variables;
    // The id of the process's tables; 0 if it has none.
    std::uint64_t id = 0;
  };

  void examine(const TreeRecord& process, Seen& seen, AgentLog& log);

  std::map<std::uint64_t, Seen> seen_;
};

}  // namespace ringside
