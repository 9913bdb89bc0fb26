#include "storage/folder.h"

#include <fcntl.h>

#include <cerrno>
#include <cstdio>

#include "abi/ring_names.h"
#include "base/machine.h"
#include "base/text.h"
#include "storage/cadence.h"
#include "storage/changes.h"
#include "storage/errors.h"
#include "storage/plausible.h"
#include "storage/recording.h"
#include "storage/segment.h"

namespace ringside {
namespace {

constexpr std::string_view kStatePrefix = "state-";

// More room means fewer full copies to write but more for a verdict to read, which matters only in
// jobs with many ranks.
std::size_t room_for_changes(const AgentLog& log, std::size_t full_copy) {
  constexpr std::size_t kLeastRoom = std::size_t{64} * 1024;
  constexpr std::size_t kMostExtendedRoom = 3 * kMebibyte / 2;
  constexpr std::int32_t kWindowsReadQuickly = 512;
  const std::size_t extended =
      std::min(kWindowsReadQuickly / log.largest_communicator(), 8) * full_copy;
  return std::max({kLeastRoom, 2 * full_copy, std::min(extended, kMostExtendedRoom)});
}

std::uint64_t last_state_number(const Path& directory) {
  const std::vector<std::uint64_t> numbers = numbered_files(directory, kStatePrefix);
  return numbers.empty() ? 0 : numbers.back();
}

// The last few state files, newest first.
std::vector<Path> state_files(const Path& folder) {
  constexpr std::size_t kEnough = 8;
  std::vector<Path> files;
  std::vector<std::uint64_t> generations = numbered_files(folder, kStatePrefix);
  for (; !generations.empty() && files.size() < kEnough; generations.pop_back()) {
    const Path generation = numbered_file(folder, kStatePrefix, generations.back());
    std::vector<std::uint64_t> copies = numbered_files(generation, kStatePrefix);
    if (copies.empty()) files.push_back(generation);
    for (; !copies.empty() && files.size() < kEnough; copies.pop_back()) {
      files.push_back(numbered_file(generation, kStatePrefix, copies.back()));
    }
  }
  return files;
}

// Keeps the newest file that is not empty, in case its successor is damaged.
void remove_older_states(const std::vector<Path>& older) {
  bool keeps_one = false;
  for (const Path& file : older) {
    if (!keeps_one && stored_size(file) > 0) {
      keeps_one = true;
    } else if (std::remove(file.c_str()) != 0 && errno != ENOENT) {
      return;
    }
  }
}

// Other nodes see a write to NFS once it is flushed, which closing a duplicate does.
bool write_and_flush(const Descriptor& file, std::string_view bytes) {
  Descriptor duplicate(fcntl(file.get(), F_DUPFD_CLOEXEC, 0));
  return duplicate && write_all(duplicate.get(), bytes) && duplicate.close();
}

// Returns the new file, for the changes that follow.
Descriptor start_generation(const Path& folder, std::string_view segment) {
  const std::vector<Path> older = state_files(folder);
  const Path path = numbered_file(folder, kStatePrefix, last_state_number(folder) + 1);
  Descriptor file = create_private_file(path);
  if (!file) throw_errno("cannot create " + path.string());
  if (!write_and_flush(file, segment)) {
    const int error = errno;
    // Leaves one empty file, which fits even on a full disk, to show readers that a state is lost.
    const bool is_shown = !older.empty() && stored_size(older[0]) == 0;
    if (is_shown || ftruncate(file.get(), 0) != 0) unlink(path.c_str());
    errno = error;
    throw_errno("cannot write " + path.string());
  }
  remove_older_states(older);
  return file;
}

// Where nothing can be removed, the newest copy is still found by two short listings.
void add_copy_on_object_store(const Path& folder, std::string_view segment) {
  constexpr std::uint64_t kCopiesInGeneration = 1000;
  const std::vector<Path> older = state_files(folder);
  std::uint64_t generation = last_state_number(folder);
  std::uint64_t copies = last_state_number(numbered_file(folder, kStatePrefix, generation));
  if (copies == 0 || copies >= kCopiesInGeneration) {
    ++generation;
    copies = 0;
  }
  const Path directory = numbered_file(folder, kStatePrefix, generation);
  create_private_directory(directory);
  const Path path = numbered_file(directory, kStatePrefix, copies + 1);
  if (!write_private_file(path, segment)) throw_errno("cannot write " + path.string());
  remove_older_states(older);
}

Replay replay_changes(const Path& path, AgentLog& log, std::uint64_t written = 0) {
  Allowance allowance;
  const auto apply = [&](std::string_view changes, std::size_t size) {
    allowance.earn(size);
    apply_changes(changes, log, allowance);
  };
  return replay_file(path, apply, written);
}

// Returns false if the agent has removed a state file since the folder was listed.
bool read_newest_state(Folder& folder) {
  bool all_there = true;
  for (const Path& file : state_files(folder.path)) {
    const Replay replay = replay_changes(file, folder.log);
    all_there = all_there && replay.open_error != ENOENT;
    if (!replay.is_whole()) {
      // An object store's mount may refuse to open a file until it is closed.
      folder.may_be_mid_write =
          folder.damaged_files == 0 && (replay.cut_short || replay.open_error == EPERM);
      folder.note_damaged_file(replay.describe_problem(folder.path, file));
    }
    if (replay.segments > 0) break;
    folder.log = {};
  }
  return all_there;
}

template <class Row>
void add_rows(Table<Row>& older, Table<Row>& current) {
  for (const Row& row : current) older.put(row);
  current = std::move(older);
}

}  // namespace

void FolderWriter::write(AgentLog log) {
  if (!state_file_) return write_full_copy(std::move(log));
  const std::string segment = make_segment(encode_changes(written_, log));
  struct stat status {};
  const bool deleted = fstat(state_file_.get(), &status) != 0 || status.st_nlink == 0;
  if (deleted || segment.size() > bytes_left_ || !write_and_flush(state_file_, segment)) {
    return write_full_copy(std::move(log));
  }
  bytes_left_ -= segment.size();
  written_ = std::move(log);
}

void FolderWriter::write_full_copy(AgentLog log) {
  state_file_ = {};
  create_private_directory(folder_.parent_path());
  create_private_directory(folder_);
  const std::string segment = make_segment(encode_changes({}, log));
  if (is_object_store(folder_.parent_path())) return add_copy_on_object_store(folder_, segment);
  state_file_ = start_generation(folder_, segment);
  bytes_left_ = room_for_changes(log, segment.size());
  written_ = std::move(log);
}

void FolderWriter::append_history(const AgentLog& history) {
  if (const std::string changes = encode_changes({}, history); !changes.empty()) {
    history_.append(changes);
  }
}

void write_local_state(const Path& directory, const AgentLog& log) {
  start_generation(directory, make_segment(encode_changes({}, log)));
}

Folder read_folder_state(const Path& path) {
  constexpr int kMostReadings = 4;
  Folder folder{path, {}, {}};
  for (int readings = 1; !read_newest_state(folder) && readings < kMostReadings; ++readings) {
    folder = {path, {}, {}};
  }
  remove_implausible(folder);
  // A segment that is cut short is no damage if the agent is still writing it.
  const AgentRecord& agent = folder.log.agent;
  if (folder.may_be_mid_write && agent.finished == 0 &&
      epoch_now() - agent.epoch_heartbeat() < 2 * kSecond + extra_lag_of(agent)) {
    folder.problems.erase(folder.problems.begin());
    folder.damaged_files = 0;
    folder.may_be_mid_write = false;
  }
  return folder;
}

Nanoseconds time_of_last_state(const Path& path) {
  for (const Path& newest : state_files(path)) {
    // NFS asks its server when a file is opened.
    const Descriptor file(open(newest.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK));
    if (struct stat status{}; fstat(file.get(), &status) == 0 && S_ISREG(status.st_mode)) {
      return status.st_mtim.tv_sec * kSecond + status.st_mtim.tv_nsec;
    }
  }
  return 0;
}

void remove_folder_state(const Path& path) {
  for (const Path& file : state_files(path)) unlink(file.c_str());
}

bool may_write_on(const AgentRecord& agent, bool has_running_processes) {
  const Nanoseconds age = epoch_now() - agent.epoch_heartbeat();
  return (has_running_processes || std::abs(age) < kLongestDelay + extra_lag_of(agent)) &&
         (agent.boot != text_of(boot_id()) || access(agent.ring_directory.c_str(), F_OK) == 0);
}

bool lacks_last_state(const Folder& folder) try {
  const Path& path = folder.path;
  if (folder.log.agent.finished != 0) return false;
  const std::vector<std::uint64_t> files = numbered_files(path, kProfilePrefix);
  if (files.empty()) return false;
  const std::string batch = last_segment(numbered_file(path, kProfilePrefix, files.back()));
  Allowance allowance;
  const ProfileStatus profile = decode_batch(batch, allowance).status;
  const auto is_early = [&](const AgentRecord& agent) {
    return agent.finished == 0 &&
           (profile.is_last != 0 ||
            profile.until > agent.heartbeat + 3 * kUsualSavePeriod + extra_lag_of(agent));
  };
  // A running agent may have written more since the state was read, so it is read again.
  return is_early(folder.log.agent) && is_early(read_folder_state(path).log.agent);
} catch (const DamagedData&) {
  return false;
}

void read_folder_history(Folder& folder) {
  const Path path = folder.path / kHistoryName;
  const std::uint64_t written = std::max<std::int64_t>(folder.log.agent.history_size, 0);
  if (written == 0 && access(path.c_str(), F_OK) != 0) return;
  AgentLog history;
  const Replay replay = replay_changes(path, history, written);
  if (!replay.is_whole()) folder.problems.push_back(replay.describe_problem(folder.path, path));
  for (auto& [id, process] : folder.log.processes) {
    remove_implausible(history.processes[id], process.identity.started, folder.path,
                       folder.problems);
    add_rows(history.processes[id].calls, process.calls);
    add_rows(history.processes[id].proxy_operations, process.proxy_operations);
  }
}

bool is_agent_folder(const Path& path) {
  return std::ranges::any_of(list_directory(path), [](const std::string& name) {
    const auto is_numbered = [&](std::string_view prefix) {
      return name.starts_with(prefix) && parse_integer<std::uint64_t>(name.substr(prefix.size()));
    };
    return is_numbered(kStatePrefix) || is_numbered(kProfilePrefix) || name.ends_with(kRingSuffix);
  });
}

}  // namespace ringside
