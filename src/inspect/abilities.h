// What this machine lets an ordinary process record.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/perf_event.h"

namespace ringside {

// The names that `find_counter` knows, apart from raw events.
std::vector<std::string> counter_names();
// Takes perf's name for an event, or a raw event such as r01c4.
std::optional<PerfEvent> find_counter(std::string_view name);

// Why the event cannot be opened, with the remedy; empty if it can.
std::string perf_problem(const PerfEvent& event);

bool kernel_defers_cpu_timers();
bool process_can_read_itself();

}  // namespace ringside
