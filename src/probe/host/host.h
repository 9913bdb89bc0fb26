// The host probe's one instance in a process: its settings and its event buffer.
#pragma once

#include <pthread.h>

#include <cerrno>

#include "abi/event_buffer.h"
#include "abi/probe_settings.h"

namespace ringside::host {

// For work that makes system calls: the job sees neither a changed errno nor a cancellation point.
class SyscallGuard {
 public:
  SyscallGuard() { pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state_); }
  ~SyscallGuard() {
    pthread_setcancelstate(cancel_state_, nullptr);
    errno = saved_errno_;
  }
  SyscallGuard(const SyscallGuard&) = delete;
  SyscallGuard& operator=(const SyscallGuard&) = delete;

 private:
  int saved_errno_ = errno;
  int cancel_state_ = 0;
};

// Other libraries' constructors may call in before ours has run, so these are read at first use.
const ProbeSettings& settings();
const char* ring_directory();

// Creates the buffer at first use. Null if there can be none.
buffer::Header* open_buffer();
// Null unless this very process has opened it. A signal handler may call these.
buffer::Header* own_buffer();
// A block of zeros, and its number; null if all are in use.
std::uint64_t* take_block(std::uint32_t& index);
// For a block that is still all zeros.
void give_back_block(std::uint32_t index);
// Whether the first three quarters of the blocks are all in use.
bool is_buffer_crowded();
void announce_stream(std::uint32_t first_block);

// In the child of a fork.
void forget_parents_buffer();

// A forked child inherits the pause.
extern bool process_is_paused;  // NOLINT(bugprone-dynamic-static-initializers): it is constant.

// Zeroed memory that a forked child finds zeroed again, even where no fork handler runs.
void* map_private_memory(std::size_t size);

}  // namespace ringside::host
