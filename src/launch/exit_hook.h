// `--on-exit`. Its process is made before the job starts and has a session of its own, so it
// outlives a launcher that kills the job's process group.
#pragma once

#include <string>

#include "base/files.h"
#include "launch/channel.h"

namespace ringside {

// Waits for kJobEnded, or for all senders to be gone. Then runs the command and exits, which closes
// the channel. All signals must be blocked.
[[noreturn]] void become_exit_hook(const std::string& command, const Path& folder, Channel channel);

// Lets the command run, and waits for its end or for SIGINT or SIGTERM, which must be blocked.
void await_exit_hook(Channel& channel);

}  // namespace ringside
