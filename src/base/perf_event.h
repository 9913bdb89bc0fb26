// Linux's perf events, as an ordinary user may have them. The probe uses this too.
#pragma once

#include <linux/perf_event.h>
#include <sys/syscall.h>

#include <cstdint>

#include "base/descriptor.h"

namespace ringside {

struct PerfEvent {
  std::uint32_t type = 0;
  std::uint64_t config = 0;
};

inline constexpr PerfEvent kTaskClock = {PERF_TYPE_SOFTWARE, PERF_COUNT_SW_TASK_CLOCK};

// What read(2) gives. An event runs for less time than it is enabled if counters are multiplexed.
struct PerfCount {
  std::uint64_t value = 0;
  std::uint64_t time_enabled = 0;
  std::uint64_t time_running = 0;
};

// Counts in the calling thread's user code. With a period, the event overflows that often.
inline Descriptor open_perf_event(const PerfEvent& event, std::uint64_t period = 0) {
  perf_event_attr attributes{};
  attributes.size = PERF_ATTR_SIZE_VER0;
  attributes.type = event.type;
  attributes.config = event.config;
  attributes.sample_period = period;
  attributes.read_format = PERF_FORMAT_TOTAL_TIME_ENABLED | PERF_FORMAT_TOTAL_TIME_RUNNING;
  attributes.exclude_kernel = 1;
  attributes.exclude_hv = 1;
  return Descriptor(
      static_cast<int>(syscall(SYS_perf_event_open, &attributes, 0, -1, -1, PERF_FLAG_FD_CLOEXEC)));
}

}  // namespace ringside
