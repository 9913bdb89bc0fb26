// A recording: a directory with one folder per agent.
#pragma once

#include <set>

#include "format/folder.h"

namespace ringside {

// The folder of the verdicts that agents have announced.
inline constexpr const char* kVerdictsName = "verdicts";

struct Recording {
  std::vector<Folder> folders;
  // The processes that were found running on this machine while it was read.
  std::set<std::uint64_t> running_here;
};

struct ReadOptions {
  bool with_history = false;
  // An agent has its own folder in memory, and fresher.
  Path skipped_folder = {};
  // By its name; "" for all.
  std::string only_folder = {};
};

// Creates the directory and marks it with the format version. Throws std::system_error.
void create_recording(const Path& directory);

// Whether the recording, which must exist, is on the mount of an object store such as S3. Only this
// can be relied on there: a new file can be written once, and others can list it once it is closed.
bool is_object_store(const Path& directory);

// One agent's folder, with what its rings add if they are on this machine.
Folder read_folder(const Path& path, std::set<std::uint64_t>& running_here);

// Reads what is intact. Throws NewerFormat, or std::runtime_error if there is no recording at all.
Recording read_recording(const Path& directory, const ReadOptions& options = {});

}  // namespace ringside
