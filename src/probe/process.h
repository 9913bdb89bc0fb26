// The probe's one instance in a process, through fork, dlclose and exit.
#pragma once

#include "probe/recorder.h"

namespace ringside::probe {

struct LibraryIdentity {
  Vendor vendor = Vendor::kUnknown;
  std::int32_t version = 0;
  std::uint8_t abi = 0;
};

// Null until attach() has succeeded, and again in a forked child.
extern Recorder* current_recorder;  // NOLINT(bugprone-dynamic-static-initializers): it is constant.
// Equals current_recorder while there is no second plugin, so that callbacks need only one load.
extern Recorder* sole_recorder;  // NOLINT(bugprone-dynamic-static-initializers)

// Held while communicators are opened and closed, never on a hot path. Also preserves errno.
class ProcessLock {
 public:
  ProcessLock();
  ~ProcessLock();
  ProcessLock(const ProcessLock&) = delete;
  ProcessLock& operator=(const ProcessLock&) = delete;

 private:
  int saved_errno_;
};

// What to do if the ring cannot be a file. RCCL's dump hook can still use one in memory.
enum class WithoutFile : std::uint8_t { kGiveUp, kUseMemory };

// Counts one more open communicator, creating the ring for the first. Returns null if there can be
// no ring, having said why on standard error.
Recorder* attach(const ProcessLock& lock, const LibraryIdentity& library,
                 WithoutFile without_file = WithoutFile::kGiveUp);
void detach(const ProcessLock& lock);

// The recording, if the plugin runs without an agent; else "".
const char* own_recording();

// The tag of this process's handles, whether or not it has a ring.
std::uint32_t process_tag(const ProcessLock& lock);

}  // namespace ringside::probe
