// Tells the plugin which of the hooks' calls the library is reporting. These use thread-local
// storage, which may have to be allocated.
#pragma once

#include "probe/call_recorder.h"

namespace ringside::probe {

// From profiler interface v5 on, the library reports a call while the program is making it. Returns
// that call's serial, or 0.
std::uint64_t current_call();

// Before v5, the library reports calls when their group ends, in an order of its own.
std::uint64_t find_call_in_group(Handle communicator, const CallArguments& arguments,
                                 const void* send_buffer, const void* receive_buffer);

}  // namespace ringside::probe
