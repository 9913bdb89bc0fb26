#include "agent/rings/ring_directory.h"

#include <fmt/format.h>
#include <sys/file.h>

#include "base/machine.h"

namespace ringside {
Descriptor open_own_directory(const Path& path) {
  Descriptor directory(open(path.c_str(), O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC));
  struct stat status {};
  const bool ours = directory && path.filename().string().starts_with(kRingDirectoryPrefix) &&
                    fstat(directory.get(), &status) == 0 && status.st_uid == geteuid();
  return ours ? std::move(directory) : Descriptor();
}

Path folder_of(const Path& ring_directory) { return read_link(ring_directory / kFolderLinkName); }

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
    remove_tree(path);
    throw;
  }
  return {path, std::move(lock)};
}

void RingDirectory::announce_agent(pid_t pid) const {
  std::error_code only_stacks_depend_on_it;
  std::filesystem::create_symlink(fmt::format("{} {}", pid, pid_namespace()),
                                  path_ / kAgentLinkName, only_stacks_depend_on_it);
}

void RingDirectory::keep(const AgentLog& log) const try {
  // The rings still have the calls that a trace has lost.
  if (log.agent.trace != 0) return;
  write_local_state(path_, log);
  for (const Path& ring : list_rings(path_)) unlink(ring.c_str());
} catch (const std::system_error&) {
  return;
}

void RingDirectory::remove() {
  remove_tree(path_);
  lock_ = {};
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

}  // namespace ringside
