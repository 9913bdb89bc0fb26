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
  // Touches nothing until the first write. The history is continued from `history_size`.
  explicit FolderWriter(const Path& folder, std::uint64_t history_size = 0)
      : folder_(folder), history_(folder / kHistoryName, history_size) {}

  // These throw std::system_error. A later call starts afresh, so it can succeed.
  void write(AgentLog log);
  void write_full_copy(AgentLog log);
  // Call this before writing the tables that have dropped these rows, so that a kill loses nothing.
  void append_history(const AgentLog& history);

  std::int64_t history_size() const { return static_cast<std::int64_t>(history_.size()); }

 private:
  Path folder_;
  SegmentWriter history_;
  AgentLog written_;
  Descriptor state_file_;
  std::size_t bytes_left_ = 0;
};

// Writes a state into a node-local directory, outside any recording. Throws std::system_error.
void write_local_state(const Path& directory, const AgentLog& log);

struct Folder {
  Path path;
  AgentLog log;
  // What could not be read, as sentences.
  std::vector<std::string> problems;
  // How many of the problems concern a state file or a ring.
  int damaged_files = 0;
  // The only damaged file could just be in the middle of a write.
  bool may_be_mid_write = false;

  bool holds_data() const { return log.agent.started != 0 || !log.processes.empty(); }
  void note_damaged_file(std::string problem) {
    problems.push_back(std::move(problem));
    ++damaged_files;
  }
};

// Reads as much of the state as is intact. Throws NewerFormat.
Folder read_folder_state(const Path& path);

// When the newest state was written, by the file system's clock; 0 if there is none.
Nanoseconds time_of_last_state(const Path& path);
void remove_folder_state(const Path& path);

// Whether the agent may write another state, which can be late on a slow file system. An agent of
// this machine whose ring directory is gone will not.
bool may_write_on(const AgentRecord& agent, bool has_running_processes);

// Whether the agent's last state was lost. A truncated state looks like that of a killed job, but a
// kill ends the profile too, so a profile that goes on later shows the loss.
bool lacks_last_state(const Folder& folder);

void read_folder_history(Folder& folder);

bool is_agent_folder(const Path& path);

}  // namespace ringside
