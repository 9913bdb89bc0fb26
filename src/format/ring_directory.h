// The node-local directory in which an agent's processes put their rings. Its owner holds a lock on
// it, so that one left behind by a killed agent can be told, saved into its recording and removed.
#pragma once

#include <optional>
#include <set>

#include "format/folder.h"
#include "format/ring_names.h"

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

// The recording's folders whose data is on this machine but has not reached them, without their
// rings.
std::vector<Folder> unwritten_folders(const Path& recording);

// This user's, on this machine.
std::vector<Path> own_ring_directories();

std::vector<Path> list_rings(const Path& directory);

// Reads the rings in `directory` into the folder's tables, and returns the processes that still
// run.
std::set<std::uint64_t> read_rings(const Path& directory, Folder& folder,
                                   AgentLog* history = nullptr);

// Brings a folder up to date from its agent's rings, if they are on this machine, and returns the
// processes that still run. If neither they nor the agent do, saves the result and removes the
// rings.
std::set<std::uint64_t> recover_rings(Folder& folder);

// Does the same for every ring directory that this user's killed agents have left on this machine.
// Those that cannot be saved stay, within limits of age, number and size.
void sweep_stale_rings();

}  // namespace ringside
