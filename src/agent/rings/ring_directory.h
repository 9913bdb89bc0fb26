// The node-local directory in which an agent's processes put their rings. Its owner holds a lock on
// it, so one that a killed agent left can be recognised, saved into its recording and removed.
#pragma once

#include <vector>

#include "abi/ring_names.h"
#include "storage/folder.h"

namespace ringside {

class RingDirectory {
 public:
  // `first_state` stands in for the agent's folder until that is written, which a kill or a failing
  // file system may prevent. Throws std::system_error.
  static RingDirectory create(const Path& agent_folder, AgentRecord first_state);

  const Path& path() const { return path_; }
  // Lets the plugin name the agent as the one process that may trace it.
  void announce_agent(pid_t pid) const;
  // Keeps final tables that could not be written to the recording, in place of the far larger
  // rings.
  void keep(const AgentLog& log) const;
  void remove();

 private:
  RingDirectory(Path path, Descriptor lock) : path_(std::move(path)), lock_(std::move(lock)) {}

  Path path_;
  Descriptor lock_;
};

std::vector<Path> own_ring_directories();

std::vector<Path> list_rings(const Path& directory);

// The path comes from a recording, so it is opened only if it is a ring directory of this user.
Descriptor open_own_directory(const Path& path);
// The agent's folder that the rings belong to; empty while the directory is being set up.
Path folder_of(const Path& ring_directory);

}  // namespace ringside
