#include "storage/recording.h"

#include <fmt/format.h>

#include <cerrno>
#include <mutex>

#include "base/parallel.h"
#include "storage/errors.h"

namespace ringside {
namespace {

constexpr const char* kVersionFileName = "format";

// Every segment and ring has its version too. This file covers a change in the directory's shape.
void check_version(const Path& directory) {
  const std::string text = read_text(directory / kVersionFileName);
  const std::size_t digits = text.find_first_of("0123456789");
  if (digits == std::string::npos) return;
  const std::uint64_t version = std::strtoull(text.c_str() + digits, nullptr, 10);
  if (version > kFormatVersion) throw NewerFormat(version);
}

// Failure is ignored: all agents try at once, and a recording can be read without the file.
void mark_version(const Path& directory) {
  write_private_file(directory / kVersionFileName,
                     fmt::format("ringside recording {}\n", kFormatVersion));
}

Recording read_entry(const Path& path, const ReadOptions& options,
                     const FolderReader& read_folder) {
  Recording part;
  if (path == options.skipped_folder) return part;
  if (is_agent_folder(path)) {
    Folder& folder = part.folders.emplace_back(read_folder(path, part.running_here));
    if (!folder.holds_data() && folder.problems.empty()) {
      folder.note_damaged_file(path.filename().string() + " has no state file");
      folder.may_be_mid_write = true;
    }
    if (options.with_history) read_folder_history(folder);
  } else if (access((path / ".").c_str(), R_OK) != 0 && errno == EACCES) {
    part.folders.emplace_back(Folder{path, {}, {}})
        .note_damaged_file(path.filename().string() + " cannot be read: Permission denied");
  }
  return part;
}

}  // namespace

void create_recording(const Path& directory) {
  create_private_directory(directory);
  mark_version(directory);
}

bool is_recording(const Path& directory) {
  return read_text(directory / kVersionFileName).starts_with("ringside") ||
         is_agent_folder(directory) ||
         std::ranges::any_of(list_directory(directory), [&](const std::string& name) {
           return is_agent_folder(directory / name);
         });
}

// Object store mounts differ in name and in what they refuse, and some append by uploading the
// whole file again. But none has hard links, and a refused link leaves nothing behind.
bool is_object_store(const Path& directory) {
  static std::mutex mutex;
  static std::map<Path, bool> known;
  // The lock is never held over a system call, which may hang on another recording's file system.
  const auto remember = [&](bool answer) {
    const std::lock_guard lock(mutex);
    return known[directory] = answer;
  };
  if (const std::lock_guard lock(mutex); known.contains(directory)) return known[directory];
  if (access(directory.c_str(), F_OK) != 0) return false;
  if (!is_served_from_user_space(directory)) return remember(false);
  mark_version(directory);
  const Path trial = directory / fmt::format(".link-{:016x}", random_id());
  if (link((directory / kVersionFileName).c_str(), trial.c_str()) == 0) {
    unlink(trial.c_str());
    return remember(false);
  }
  // After any other error, assume an object store for now, since that way of writing always works.
  if (errno == EPERM || errno == ENOTSUP || errno == ENOSYS) remember(true);
  return true;
}

Recording read_recording(const Path& directory, const ReadOptions& options,
                         const FolderReader& read_folder) {
  check_version(directory);
  std::vector<std::string> names = list_directory(directory);
  std::erase_if(names, [&](const std::string& name) { return !options.includes(name); });
  std::vector<Recording> parts(names.size());
  for_each_in_parallel(names.size(), [&](std::size_t index) {
    parts[index] = read_entry(directory / names[index], options, read_folder);
  });
  Recording recording;
  for (Recording& part : parts) {
    for (Folder& folder : part.folders) recording.folders.push_back(std::move(folder));
    recording.running_here.merge(part.running_here);
  }
  return recording;
}

void require_data(const Recording& recording, const Path& directory, const ReadOptions& options) {
  if (std::ranges::any_of(recording.folders, &Folder::holds_data)) return;
  if (!Descriptor(open(directory.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC))) {
    throw_errno("cannot open the recording " + directory.string());
  }
  const std::string& only = options.only_folder;
  if (!only.empty() && std::ranges::count(list_directory(directory), only) == 0) {
    throw std::runtime_error(fmt::format("{} has no folder {}", directory.string(), only));
  }
  for (const Folder& folder : recording.folders) {
    if (folder.problems.empty()) continue;
    throw DamagedData(
        fmt::format("nothing in {} is readable: {}", directory.string(), folder.problems[0]));
  }
  throw std::runtime_error(fmt::format(
      "{} holds no recording{}", directory.string(),
      is_agent_folder(directory) ? "; it is one agent's folder, so name the directory above it"
                                 : ""));
}

}  // namespace ringside
