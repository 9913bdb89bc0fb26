#include "format/ring_directory.h"

#include <fmt/format.h>
#include <sys/file.h>

#include "format/errors.h"
#include "format/plausible.h"
#include "format/ring_reader.h"

namespace ringside {
namespace {

// A recording names the path, so nothing is touched unless it is plainly one of ours.
Descriptor open_own_directory(const Path& path) {
  Descriptor directory(open(path.c_str(), O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC));
  struct stat status {};
  const bool ours = directory && path.filename().string().starts_with(kRingDirectoryPrefix) &&
                    fstat(directory.get(), &status) == 0 && status.st_uid == geteuid();
  return ours ? std::move(directory) : Descriptor();
}

bool try_lock(const Descriptor& directory) {
  return flock(directory.get(), LOCK_EX | LOCK_NB) == 0;
}

Path folder_of(const Path& ring_directory) {
  std::error_code none_if_missing;
  return std::filesystem::read_symlink(ring_directory / kFolderLinkName, none_if_missing);
}

void remove_directory(const Path& path) {
  std::error_code left_for_a_later_sweep;
  std::filesystem::remove_all(path, left_for_a_later_sweep);
}

// From the folder, or from the ring directory if that has what could not be written there.
Folder latest_state(const Path& ring_directory, const Path& folder_path) {
  Folder folder = read_folder_state(folder_path);
  AgentLog local = read_folder_state(ring_directory).log;
  const AgentRecord& saved = folder.log.agent;
  const bool is_later = saved.started == 0 || local.agent.heartbeat > saved.heartbeat;
  if (local.agent.started != 0 && is_later) return {folder_path, std::move(local), {}};
  return folder;
}

// Returns false if the recording cannot be written.
bool save_recovered(Folder& folder, const AgentLog& history) try {
  AgentRecord& agent = folder.log.agent;
  agent.finished = 1;
  // What lies beyond that size has just been read again, and may be half a segment.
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
  // Since its job was last seen.
  Nanoseconds age = 0;
};

Nanoseconds age_of(const AgentLog& log) {
  Nanoseconds last = log.agent.heartbeat + log.agent.epoch_offset;
  for (const auto& [id, process] : log.processes) {
    last = std::max(last, process.status.observed + process.identity.epoch_offset);
  }
  return epoch_now() - last;
}

// Rings and event buffers have holes.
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
  Folder folder = latest_state(path, folder_path);
  AgentLog history;
  if (!read_rings(path, folder, &history).empty()) return;
  // One that the user has deleted is not brought back.
  const bool is_wanted = access(folder_path.c_str(), F_OK) == 0 || !folder.log.agent.host.empty();
  const bool has_data = folder.log.agent.started != 0 || !folder.log.processes.empty();
  const bool is_saved = is_wanted && has_data && save_recovered(folder, history);
  if (is_saved || folder_path.empty() || folder.log.processes.empty()) {
    remove_directory(path);
  } else {
    unsaved.push_back({path, !is_wanted, age_of(folder.log)});
  }
}

// They may be in memory, and on a file system that jobs need. Orphans go first, then the oldest.
// One stays whatever its size.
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
      remove_directory(each.path);
    }
  }
}

// Where a folder can hold no link, nothing in it leads to the ring of a plugin that runs alone.
bool has_lone_ring(const Path& ring_directory, const Path& folder) {
  std::error_code there_is_none;
  return !std::filesystem::is_symlink(ring_directory / kAgentLinkName, there_is_none) &&
         !list_rings(ring_directory).empty() && access(folder.c_str(), F_OK) == 0;
}

}  // namespace

RingDirectory RingDirectory::create(const Path& agent_folder, AgentRecord first_state) {
  const char* root = node_local_root();
  if (root == nullptr) {
    throw std::system_error(ENOSPC, std::generic_category(),
                            "no room in /dev/shm, /tmp or /var/tmp");
  }
  std::string path = fmt::format("{}/{}XXXXXX", root, kRingDirectoryPrefix);
  if (mkdtemp(path.data()) == nullptr) throw_errno("cannot create " + path);
  Descriptor lock = open_own_directory(path);
  flock(lock.get(), LOCK_EX);
  try {
    std::filesystem::create_symlink(agent_folder, Path(path) / kFolderLinkName);
    AgentLog log;
    log.agent = std::move(first_state);
    log.agent.ring_directory = path;
    write_local_state(path, log);
  } catch (const std::system_error&) {
    remove_directory(path);
    throw;
  }
  return {path, std::move(lock)};
}

void RingDirectory::announce_agent(pid_t pid) const {
  std::error_code only_stacks_depend_on_it;
  std::filesystem::create_symlink(fmt::format("{} {}", pid, pid_namespace()),
                                  path_ / kAgentLinkName, only_stacks_depend_on_it);
}

void RingDirectory::keep(AgentLog log) const try {
  // The rings still have the calls that a trace has lost.
  if (log.agent.trace != 0) return;
  log.agent.finished = 0;
  write_local_state(path_, log);
  for (const Path& ring : list_rings(path_)) unlink(ring.c_str());
} catch (const std::system_error&) {
  return;
}

void RingDirectory::remove() {
  remove_directory(path_);
  lock_ = {};
}

void forget_first_state(const Path& ring_directory) { remove_folder_state(ring_directory); }

std::vector<Folder> unwritten_folders(const Path& recording) {
  const auto resolve = [](const Path& path) {
    std::error_code empty_if_unreadable;
    const Path absolute = std::filesystem::absolute(path, empty_if_unreadable);
    return (std::filesystem::weakly_canonical(absolute, empty_if_unreadable) / "").parent_path();
  };
  const Path wanted = resolve(recording);
  std::vector<Folder> folders;
  for (const Path& path : own_ring_directories()) {
    // Names first: another job's recording may be on a file system that is frozen.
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

std::vector<Path> own_ring_directories() {
  std::vector<Path> directories;
  for (const Path root : kNodeLocalRoots) {
    for (const std::string& name : list_directory(root)) {
      if (name.starts_with(kRingDirectoryPrefix) && open_own_directory(root / name)) {
        directories.push_back(root / name);
      }
    }
  }
  return directories;
}

std::vector<Path> list_rings(const Path& directory) {
  std::vector<Path> rings;
  for (const std::string& name : list_directory(directory)) {
    if (name.ends_with(kRingSuffix)) rings.push_back(directory / name);
  }
  return rings;
}

std::set<std::uint64_t> read_rings(const Path& directory, Folder& folder, AgentLog* history) {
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
      // The count outlasts the ring.
      AgentRecord& agent = folder.log.agent;
      if (agent.started != 0) agent.processes_unread = std::max(agent.processes_unread, ++unread);
    }
  }
  if (!rings.empty()) remove_implausible(folder);
  return running;
}

std::set<std::uint64_t> recover_rings(Folder& folder) {
  const AgentRecord& agent = folder.log.agent;
  const Path path = agent.ring_directory;
  if (agent.finished != 0 || agent.boot != text_of(boot_id())) return {};
  const Descriptor directory = open_own_directory(path);
  // A copy of a recording is a record of its moment, and leaves the rings to the original.
  std::error_code not_the_same;
  const Path original = folder_of(path);
  const bool is_copy = access(original.c_str(), F_OK) == 0 &&
                       !std::filesystem::equivalent(original, folder.path, not_the_same);
  if (!directory || is_copy || original.filename() != folder.path.filename()) return {};

  const bool agent_gone = try_lock(directory);
  // Somebody else may have saved more, and removed rings, since the state was read.
  if (agent_gone) folder = latest_state(path, folder.path);
  if (agent.finished != 0) return {};
  AgentLog history;
  std::set<std::uint64_t> running = read_rings(path, folder, agent.trace != 0 ? &history : nullptr);
  if (agent_gone && running.empty() && agent.started != 0 && save_recovered(folder, history)) {
    remove_directory(path);
  }
  return running;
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
