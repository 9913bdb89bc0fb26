#include "agent/rings/recovery.h"

#include <fmt/format.h>
#include <sys/file.h>

#include "agent/rings/ring_directory.h"
#include "agent/rings/ring_reader.h"
#include "storage/errors.h"
#include "storage/plausible.h"

namespace ringside {

namespace {

bool try_lock(const Descriptor& directory) {
  return flock(directory.get(), LOCK_EX | LOCK_NB) == 0;
}

// Reads the rings in `directory` into the folder's tables. Returns the processes that still run.
std::set<std::uint64_t> read_rings(const Path& directory, Folder& folder,
                                   AgentLog* history = nullptr) {
  std::set<std::uint64_t> running;
  std::uint64_t unread = 0;
  const std::vector<Path> rings = list_rings(directory);
  for (const Path& path : rings) {
    try {
      const MappedRing ring(path);
      const std::uint64_t id = ring->identity.process_id;
      ProcessLog* process_history = history != nullptr ? &history->processes[id] : nullptr;
      if (read_unwatched_ring(*ring, folder.log.processes[id], process_history)) running.insert(id);
    } catch (const DamagedData& error) {
      struct stat status {};
      if (lstat(path.c_str(), &status) != 0) continue;  // Its agent has just saved and removed it.
      folder.note_damaged_file(
          S_ISLNK(status.st_mode)
              ? fmt::format("the data of {} is on its own node; run `ringside why` there",
                            folder.path.filename().string())
              : fmt::format("{} cannot be read: {}", path.string(), error.what()));
      folder.may_be_mid_write = false;
      // The count stays in the recording after the ring is removed.
      AgentRecord& agent = folder.log.agent;
      if (agent.started != 0) agent.processes_unread = std::max(agent.processes_unread, ++unread);
    }
  }
  if (!rings.empty()) remove_implausible(folder);
  return running;
}

// The folder's state, or the ring directory's if that is newer because a write failed.
Folder latest_state(const Path& ring_directory, Folder folder) {
  AgentLog local = read_folder_state(ring_directory).log;
  const AgentRecord& saved = folder.log.agent;
  const bool is_later = saved.started == 0 || local.agent.heartbeat > saved.heartbeat;
  if (local.agent.started != 0 && is_later) return {folder.path, std::move(local), {}};
  return folder;
}

// Returns false if the recording cannot be written.
bool save_recovered(Folder& folder, const AgentLog& history) try {
  AgentRecord& agent = folder.log.agent;
  agent.finished = 1;
  // History beyond that size has just been read again from the rings, and may be half a segment.
  FolderWriter writer(folder.path, agent.history_size >= 0
                                       ? agent.history_size
                                       : stored_size(folder.path / kHistoryName));
  if (agent.trace != 0) {
    writer.append_history(history);
    agent.history_size = writer.history_size();
  }
  writer.write_full_copy(folder.log);
  // The links of a plugin that ran alone would now dangle.
  for (const Path& link : list_rings(folder.path)) unlink(link.c_str());
  return true;
} catch (const std::system_error&) {
  return false;
}

// A ring directory that holds the only copy of something.
struct Unsaved {
  Path path;
  // Its recording has been deleted or moved, or is on a file system that is not mounted here.
  bool is_orphan = false;
  Nanoseconds age = 0;
};

Nanoseconds age_of(const AgentLog& log) {
  Nanoseconds last = log.agent.epoch_heartbeat();
  for (const auto& [id, process] : log.processes) {
    last = std::max(last, process.status.observed + process.identity.epoch_offset);
  }
  return epoch_now() - last;
}

// Rings and event buffers are sparse files.
std::uintmax_t allocated_size(const Path& directory) {
  std::uintmax_t size = 0;
  for (const std::string& name : list_directory(directory)) {
    if (struct stat status{}; lstat((directory / name).c_str(), &status) == 0) {
      size += status.st_blocks * S_BLKSIZE;
    }
  }
  return size;
}

void sweep(const Path& path, std::vector<Unsaved>& unsaved) {
  // Without its link, a directory is being set up, or was when its owner was killed.
  constexpr std::chrono::seconds kLongestSetUp(2);
  const Descriptor directory = open_own_directory(path);
  const Path folder_path = folder_of(path);
  std::error_code it_is_gone;
  const bool is_new = std::filesystem::last_write_time(path, it_is_gone) >
                      std::filesystem::file_time_type::clock::now() - kLongestSetUp;
  if (!directory || (folder_path.empty() && is_new) || !try_lock(directory) ||
      access(path.c_str(), F_OK) != 0) {
    return;
  }
  Folder folder = latest_state(path, read_folder_state(folder_path));
  AgentLog history;
  if (!read_rings(path, folder, &history).empty()) return;
  // A recording that the user has deleted is not brought back.
  const bool is_wanted = access(folder_path.c_str(), F_OK) == 0 || !folder.log.agent.host.empty();
  const bool is_saved = is_wanted && folder.holds_data() && save_recovered(folder, history);
  if (is_saved || folder_path.empty() || folder.log.processes.empty()) {
    remove_tree(path);
  } else {
    unsaved.push_back({path, !is_wanted, age_of(folder.log)});
  }
}

// Unsaved rings take memory, or a file system that jobs need. Orphans are removed first, then the
// oldest. One directory stays whatever its size.
void limit_unsaved(std::vector<Unsaved> unsaved) {
  constexpr Nanoseconds kLongestKept = kSecond * 7 * 24 * 3600;
  constexpr std::size_t kMostKept = 32;
  constexpr std::uintmax_t kMostBytes = 512 * kMebibyte;
  constexpr std::uintmax_t kSharesOfFileSystem = 8;
  std::ranges::sort(unsaved, {},
                    [](const Unsaved& each) { return std::pair(each.is_orphan, each.age); });
  std::size_t kept = 0;
  std::uintmax_t bytes = 0;
  for (const Unsaved& each : unsaved) {
    std::error_code it_is_gone;
    const std::uintmax_t capacity = std::filesystem::space(each.path, it_is_gone).capacity;
    // A tmpfs mounted without a limit reports no blocks at all.
    const std::uintmax_t room =
        capacity == 0 ? kMostBytes : std::min(kMostBytes, capacity / kSharesOfFileSystem);
    const std::uintmax_t size = allocated_size(each.path);
    if (each.age < kLongestKept && (kept == 0 || (kept < kMostKept && bytes + size <= room))) {
      ++kept;
      bytes += size;
    } else if (const Descriptor directory = open_own_directory(each.path); try_lock(directory)) {
      remove_tree(each.path);
    }
  }
}

// If a folder cannot hold links, nothing in it leads to the ring of a plugin that has no agent.
bool has_lone_ring(const Path& ring_directory, const Path& folder) {
  return read_link(ring_directory / kAgentLinkName).empty() &&
         !list_rings(ring_directory).empty() && access(folder.c_str(), F_OK) == 0;
}

// The recording's folders whose data is still only on this machine. Their rings are not read.
std::vector<Folder> unwritten_folders(const Path& recording) {
  const auto resolve = [](const Path& path) {
    std::error_code empty_if_unreadable;
    const Path absolute = std::filesystem::absolute(path, empty_if_unreadable);
    return (std::filesystem::weakly_canonical(absolute, empty_if_unreadable) / "").parent_path();
  };
  const Path wanted = resolve(recording);
  std::vector<Folder> folders;
  for (const Path& path : own_ring_directories()) {
    // Compares names first: another job's recording may be on a frozen file system.
    const Path folder = folder_of(path);
    const Path name = folder.parent_path().filename();
    if (folder.empty() || (name != wanted.filename() && name != recording.filename())) continue;
    try {
      AgentLog first = read_folder_state(path).log;
      if (resolve(folder.parent_path()) == wanted &&
          (first.agent.started != 0 || has_lone_ring(path, folder))) {
        first.agent.ring_directory = path;
        folders.push_back({recording / folder.filename(), std::move(first), {}});
      }
    } catch (const NewerFormat&) {
      continue;
    }
  }
  return folders;
}

// A copy of a recording stays as it was copied; the rings belong to the original.
bool belongs_to(const Path& ring_directory, const Path& folder) {
  std::error_code not_the_same;
  const Path original = folder_of(ring_directory);
  return original.filename() == folder.filename() && open_own_directory(ring_directory) &&
         (access(original.c_str(), F_OK) != 0 ||
          std::filesystem::equivalent(original, folder, not_the_same));
}

// Brings a folder up to date from its agent's ring directory, if that is on this machine.
void add_agents_rings(Folder& folder, std::set<std::uint64_t>& running_here) {
  const Path rings = folder.log.agent.ring_directory;
  if (folder.log.agent.finished != 0 || folder.log.agent.boot != text_of(boot_id())) return;
  if (belongs_to(rings, folder.path)) {
    folder = latest_state(rings, std::move(folder));
    running_here.merge(read_rings(rings, folder));
  }
  // Whoever removed the rings has saved them first, perhaps since the state was read.
  if (access(rings.c_str(), F_OK) != 0) folder = read_folder_state(Path(folder.path));
}

Folder read_folder(const Path& path, std::set<std::uint64_t>& running_here) {
  Folder folder = read_folder_state(path);
  add_agents_rings(folder, running_here);
  running_here.merge(read_rings(path, folder));
  return folder;
}

void recover(const Path& rings, const Path& folder_path) {
  const Descriptor directory = open_own_directory(rings);
  if (!try_lock(directory)) return;
  Folder saved = read_folder_state(folder_path);
  if (saved.log.agent.finished != 0) return;
  Folder folder = latest_state(rings, std::move(saved));
  const AgentRecord& agent = folder.log.agent;
  AgentLog history;
  if (agent.started != 0 &&
      read_rings(rings, folder, agent.trace != 0 ? &history : nullptr).empty() &&
      save_recovered(folder, history)) {
    remove_tree(rings);
  }
}

}  // namespace

Recording read_with_rings(const Path& directory, const ReadOptions& options) {
  if (!options.skipped_folder.empty()) return read_recording(directory, options, read_folder);
  std::vector<Folder> unwritten = unwritten_folders(directory);
  Recording recording = read_recording(directory, options, read_folder);
  for (Folder& folder : unwritten) {
    const auto read = std::ranges::find(recording.folders, folder.path, &Folder::path);
    if (!options.includes(folder.path.filename().string())) continue;
    if (read != recording.folders.end() && read->holds_data()) continue;
    if (read != recording.folders.end()) recording.folders.erase(read);
    const Path rings = folder.log.agent.ring_directory;
    recording.running_here.merge(read_rings(rings, folder));
    if (access(rings.c_str(), F_OK) != 0) {
      folder = read_folder(Path(folder.path), recording.running_here);
    }
    recording.folders.push_back(std::move(folder));
  }
  require_data(recording, directory, options);
  return recording;
}

bool is_only_in_rings(const Path& recording) { return !unwritten_folders(recording).empty(); }

void recover_rings(const Path& recording) {
  std::set<Path> unwritten;
  for (const Folder& folder : unwritten_folders(recording)) unwritten.insert(folder.path);
  for (const Path& rings : own_ring_directories()) {
    // Checks our own folder first, because another job's recording may be on a frozen file system.
    const Path folder = recording / folder_of(rings).filename();
    if ((unwritten.contains(folder) || is_agent_folder(folder)) && belongs_to(rings, folder)) {
      recover(rings, folder);
    }
  }
}

void sweep_stale_rings() {
  std::vector<Unsaved> unsaved;
  for (const Path& directory : own_ring_directories()) {
    try {
      sweep(directory, unsaved);
    } catch (const NewerFormat&) {
      continue;  // A newer Ringside's, and for it to sweep.
    }
  }
  limit_unsaved(std::move(unsaved));
}

}  // namespace ringside
