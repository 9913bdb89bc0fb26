// One agent's folder in a recording.
//
//   state-N   a full copy of the agent's tables, then their changes. When the changes outgrow the
//             copy, state-N+1 begins; the one before is kept in case the last is damaged.
//   history   with --trace, every row that has left the window
//   profile-N regions, samples and metrics. Each file can be read without the others.
//   *.ring    where the plugin ran without an agent
//
// On an object store no file is written twice, and the first three are directories. There state-N
// holds full copies, and the others hold parts (segment_file.h).
#pragma once

#include <string>
#include <vector>

#include "storage/log.h"
#include "storage/segment_file.h"

namespace ringside {

inline constexpr const char* kHistoryName = "history";
inline constexpr std::string_view kProfilePrefix = "profile-";

class FolderWriter {
 public:
  // Touches nothing until the first write. The history goes on from that size.
  explicit FolderWriter(const Path& folder, std::uint64_t history_size = 0)
      : folder_(folder), history_(folder / kHistoryName, history_size) {}

  // These throw std::system_error. A later call starts afresh, so it can succeed.
  void write(AgentLog log);
  void write_full_copy(AgentLog log);
  // Comes before the tables that lack its rows, so that a kill between the two loses nothing.
  void append_history(const AgentLog& history);

  std::int64_t history_size() const { return static_cast<std::int64_t>(history_.size()); }

 private:
  Path folder_;
  SegmentWriter history_;
  AgentLog written_;
  Descriptor state_file_;
  std::size_t bytes_left_ = 0;
};

// A state in a directory of the node's own, outside any recording. Throws std::system_error.
void write_local_state(const Path& directory, const AgentLog& log);

struct Folder {
  Path path;
  AgentLog log;
  // What could not be read, as sentences.
  std::vector<std::string> problems;
  // How many of those are about a state file or a ring.
  int damaged_files = 0;
  // The only one looks as it does while it is being written.
  bool may_be_mid_write = false;

  bool holds_data() const { return log.agent.started != 0 || !log.processes.empty(); }
  void note_damaged_file(std::string problem) {
    problems.push_back(std::move(problem));
    ++damaged_files;
  }
};

// Reads as much of the state as is intact. Throws NewerFormat.
Folder read_folder_state(const Path& path);

// By the file system's clock; 0 without a state.
Nanoseconds time_of_last_state(const Path& path);
void remove_folder_state(const Path& path);

// On a slow file system its next state may be late. But an agent of this machine whose ring
// directory is gone will write no more.
bool may_write_on(const AgentRecord& agent, bool has_running_processes);

// A state that is cut between two segments, or whose successor is gone, looks like that of a job
// that was killed. But a kill ends the profile too.
bool lacks_last_state(const Folder& folder);

// Adds the history's rows to the processes' tables.
void read_folder_history(Folder& folder);

// Whether a directory holds anything that an agent or the plugin writes.
bool is_agent_folder(const Path& path);

}  // namespace ringside
