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

// Says in the ring whether the ends of calls are seen, now that a communicator has been opened.
inline void note_progress_source(Ring& ring, bool has_marks) {
  const ProgressSetting setting = progress_setting();
  const bool has_kernel_events =
      setting == ProgressSetting::kKernelEvents && ring.identity.abi >= 3;
  const bool is_seen = has_marks || has_kernel_events || shared::load(ring.status.kernel_seen) != 0;
  shared::store(ring.status.kernel_events, is_seen ? KernelEvents::kOn
                                           : setting == ProgressSetting::kOff
                                               ? KernelEvents::kSwitchedOff
                                               : KernelEvents::kUnsupported);
}

}  // namespace ringside::probe
