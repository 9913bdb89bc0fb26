// What `--kernel-events` asks for. These read the environment, and so are not for hot paths.
#pragma once

#include <strings.h>

#include <algorithm>

#include "abi/ring.h"
#include "abi/shared_memory.h"
#include "base/environment.h"

namespace ringside::probe {

enum class ProgressSetting : std::uint8_t {
  kOff,
  // Marks on the streams of the calls that the hooks see.
  kMarks,
  // The library's kernel events too, for other calls. They can hang the job.
  kKernelEvents,
};

inline ProgressSetting progress_setting() {
  const auto is_one_of = [](std::initializer_list<const char*> words) {
    return std::any_of(words.begin(), words.end(), [](const char* word) {
      return strcasecmp(variable(kKernelEventsVariable).data(), word) == 0;
    });
  };
  if (is_one_of({"on", "1", "yes", "true"})) return ProgressSetting::kKernelEvents;
  return is_one_of({"off", "0", "no", "false"}) ? ProgressSetting::kOff : ProgressSetting::kMarks;
}

// RCCL is never asked. A WarpSpeed kernel runs several channels in a block but reports on only one,
// so the proxy would keep the others for ever (src/device/common.h, src/transport/profiler.cc).
inline bool asks_for_kernel_events(int abi, Vendor vendor) {
  return abi >= 3 && vendor != Vendor::kRccl &&
         progress_setting() == ProgressSetting::kKernelEvents;
}

// Says in the ring whether the ends of calls are seen, now that a communicator has been opened.
inline void note_progress_source(Ring& ring, bool has_marks) {
  const ProgressSetting setting = progress_setting();
  const bool has_kernel_events = asks_for_kernel_events(ring.identity.abi, ring.identity.vendor);
  const bool is_seen = has_marks || has_kernel_events || shared::load(ring.status.kernel_seen) != 0;
  shared::store(ring.status.kernel_events, is_seen ? KernelEvents::kOn
                                           : setting == ProgressSetting::kOff
                                               ? KernelEvents::kSwitchedOff
                                               : KernelEvents::kUnsupported);
}

}  // namespace ringside::probe
