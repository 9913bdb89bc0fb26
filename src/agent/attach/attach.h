// Samples a process that Ringside did not start. Nothing is put into it, and it is never stopped or
// signalled, so there is nothing to undo if we are killed.
#pragma once

#include <functional>

#include "base/clock.h"
#include "base/files.h"

namespace ringside {

struct AttachSettings {
  pid_t pid = 0;
  Path recording;
  Nanoseconds sample_period = 0;
  Nanoseconds duration = kNever;
};

// Records the process and its descendants until the duration is over, they have all ended, or
// SIGINT, SIGTERM or SIGHUP comes. Calls `on_start` once it records. Call it before any thread is
// made. Throws std::runtime_error if nothing can be sampled or written.
void attach_and_sample(const AttachSettings& wanted, const std::function<void()>& on_start);

}  // namespace ringside
