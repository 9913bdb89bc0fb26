#pragma once

#include <map>
#include <unordered_set>

#include "agent/change_detector.h"
#include "base/procfs.h"
#include "storage/log.h"

namespace ringside {

// Follows the descendants of `ringside run`, apart from the agent and its helpers. One that lives
// for less than the time between two scans is seen only if `ringside run` itself collects it.
class ProcessTree {
 public:
  explicit ProcessTree(pid_t root) : root_(root) {}

  // Follows this process and its descendants too, whoever its parent is.
  void follow(pid_t pid, const ProcessStatus& status, Table<TreeRecord>& table);
  // Returns whether it has found a new process.
  bool scan(Table<TreeRecord>& table);
  // Much cheaper than a scan.
  bool may_have_shrunk() const;
  // As of the last scan.
  EnvironmentRange environment_of(pid_t pid) const;
  void note_collected(pid_t pid, int wait_status, Table<TreeRecord>& table);
  void send_signal(int number);
  bool empty() const { return living_.empty(); }

 private:
  struct Living {
    std::uint64_t serial;
    ProcessHandle handle;
  };

  void note_ends(Table<TreeRecord>& table);
  void adopt(pid_t pid, const ProcessStatus& status, Table<TreeRecord>& table);
  bool adopt_if_descendant(pid_t pid, Table<TreeRecord>& table);

  pid_t root_;
  std::uint64_t last_serial_ = 0;
  std::map<pid_t, Living> living_;
  // The pids that the last scan and this one have checked, so that a scan reads only new ones.
  std::vector<pid_t> listed_;
  std::unordered_set<pid_t> seen_;
  PolledFile last_pid_file_{"/proc/sys/kernel/ns_last_pid"};
  // A process has its pid before it is listed, and a large one takes long to fork.
  ChangeDetector<std::string> forks_{5 * kSecond};
};

}  // namespace ringside
