// A recording: a directory with one folder per agent.
#pragma once

#include <functional>
#include <set>

#include "storage/folder.h"

namespace ringside {

// The folder of the verdicts that agents have announced.
inline constexpr const char* kVerdictsName = "verdicts";

// `ringside snapshot` keeps the reports of NCCL's RAS and PyTorch's dumps in its folder, as they
// came.
inline constexpr std::string_view kRasReportPrefix = "ras-";
inline constexpr std::string_view kDumpPrefix = "flight-recorder-rank_";

struct Recording {
  std::vector<Folder> folders;
  // The processes that were found running on this machine while it was read.
  std::set<std::uint64_t> running_here;
};

struct ReadOptions {
  bool with_history = false;
  // An agent skips its own folder, since it has fresher tables in memory.
  Path skipped_folder = {};
  // The name of the only folder to read; "" for all.
  std::string only_folder = {};

  bool includes(std::string_view name) const { return only_folder.empty() || name == only_folder; }
};

// Creates the directory and marks it with the format version. Throws std::system_error.
void create_recording(const Path& directory);

// Also true of one agent's folder, so that the reader can say what is wrong with that.
bool is_recording(const Path& directory);

// Whether the recording, which must exist, is on the mount of an object store such as S3. Only this
// can be relied on there: a new file can be written once, and others can list it once it is closed.
bool is_object_store(const Path& directory);

// Reads one agent's folder, and adds those of its processes that run on this machine to the set.
using FolderReader = std::function<Folder(const Path&, std::set<std::uint64_t>&)>;

// Reads what is intact, and changes nothing. Throws NewerFormat.
Recording read_recording(const Path& directory, const ReadOptions& options,
                         const FolderReader& read_folder);

// Throws std::runtime_error, with the cause, if nothing was read.
void require_data(const Recording& recording, const Path& directory, const ReadOptions& options);

}  // namespace ringside
