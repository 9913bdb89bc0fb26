// The node-local directory in which an agent's processes put their rings. Its owner holds a lock on
// it, so that one left behind by a killed agent can be told, saved into its recording and removed.
#pragma once

#include <optional>
#include <set>

#include "abi/ring_names.h"
#include "storage/folder.h"

namespace ringside {

class RingDirectory {
 public:
  // Its first state stands in for the agent's folder until that is written, which a kill or a
  // failing file system may prevent. Throws std::system_error.
  static RingDirectory create(const Path& agent_folder, AgentRecord first_state);

  const Path& path() const { return path_; }
  // Lets the plugin name the agent as the one process that may trace it.
  void announce_agent(pid_t pid) const;
  // For last tables that the recording did not take. They wait here in place of the rings, which
  // are far larger.
  void keep(AgentLog log) const;
  void remove();

 private:
  RingDirectory(Path path, Descriptor lock) : path_(std::move(path)), lock_(std::move(lock)) {}

  Path path_;
  Descriptor lock_;
};

void forget_first_state(const Path& ring_directory);

// This user's, on this machine.
std::vector<Path> own_ring_directories();

std::vector<Path> list_rings(const Path& directory);

// A recording names the path, so this opens nothing unless it is plainly one of ours.
Descriptor open_own_directory(const Path& path);
// The agent's folder that its rings belong to; empty while it is being set up.
Path folder_of(const Path& ring_directory);
void remove_directory(const Path& path);

}  // namespace ringside
