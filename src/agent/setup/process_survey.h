// Surveys how a process is set up. Any step can block, so it runs in a HelperTask.
#pragma once

#include "base/files.h"
#include "storage/log.h"

namespace ringside {

enum class LibraryStage : std::uint8_t { kUnused, kLoaded, kConnected, kCalled };

// A living process that uses NCCL or RCCL.
struct LibraryUser {
  std::uint64_t id = 0;
  // 0 if it cannot be seen from here.
  pid_t pid = 0;
  LibraryStage stage = LibraryStage::kUnused;
  IdentityRecord identity;
  ProcessSetup setup;
};

LibraryStage library_stage_of(const ProcessLog& process);

// Returns `user.setup`, updated with what can be seen at the process's stage.
ProcessSetup survey_process(const LibraryUser& user);

// Our path to a file that the process names, perhaps in a container; `path` if it has ended.
Path path_seen_by(pid_t pid, const Path& path);

}  // namespace ringside
