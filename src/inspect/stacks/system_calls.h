// What the arguments of a blocked thread's system call say. `call` is its number, which the caller
// may know better than the kernel does once the call has been restarted.
#pragma once

#include <vector>

#include "base/clock.h"
#include "inspect/stacks/thread_capture.h"

namespace ringside {

// Those that it waits to read from.
std::vector<int> awaited_descriptors(long call, const BlockedThread& thread,
                                     const ProcessMemory& memory);

// What is left of it. Nothing unless the call only sleeps.
std::optional<Nanoseconds> length_of_sleep(long call, const BlockedThread& thread,
                                           const ProcessMemory& memory);

// The same for any call that waits with a timeout. For some it is the whole timeout.
std::optional<Nanoseconds> timeout_of(long call, const BlockedThread& thread,
                                      const ProcessMemory& memory);

// "opening /data/shard-17 (nfs4 filer:/data)". Empty unless the call is on a file or a socket.
std::string describe_input_output(pid_t pid, long call, const BlockedThread& thread,
                                  const ProcessMemory& memory);

}  // namespace ringside
