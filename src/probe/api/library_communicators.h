// The communicators of NCCL and RCCL, as the hooks know them.
#pragma once

#include "probe/process.h"
#include "probe/stream/marker.h"

namespace ringside::probe {

// The library's results.
inline constexpr int kInvalidArgument = 4;
inline constexpr int kInvalidUsage = 5;
// A nonblocking communicator returns this, which is no error.
inline constexpr int kInProgress = 7;

struct KnownCommunicator {
  // In `pending` and `launching_thread`, while a thread is ending what they stood for.
  static constexpr int kBeingEnded = -1;

  Rendezvous place;
  LibraryIdentity library{};
  // Null while the communicator is being created, and if its calls are not recorded.
  Handle recorded{};
  // Null if the GPU runtime has no hooks. The marker outlives the communicator, which a watchdog
  // may abort while another thread is in a call.
  stream::Marker* marker = nullptr;
  bool is_ready = false;
  bool is_closing = false;
  bool has_had_call = false;
  // No plugin has opened the communicator, so the hooks have called attach() for it.
  bool is_attached = false;
  // How many collective blocking calls, such as ncclCommSplit, have been made on it.
  std::uint32_t rendezvous_count = 0;
  int last_error = 0;

  // The serial of a blocking call that goes on in the background, and when that began.
  std::int64_t pending = 0;
  Nanoseconds pending_since = 0;

  // A group that the library launches in the background.
  std::int32_t launching_thread = 0;
  Nanoseconds launching_since = 0;
  Batch launching{};
};

// The plugin has opened a communicator. `context` is where the library keeps its context.
void note_plugin_context(const ProcessLock& lock, Handle communicator, const void* context);
void forget_plugin_context(const ProcessLock& lock, Handle communicator);

KnownCommunicator* find_communicator(const void* communicator);
// Adopts a communicator whose creation gave no handle in time. `in_library` is any address in NCCL.
KnownCommunicator* find_or_adopt(void* communicator, const void* in_library);

// For a communicator that is still being created.
KnownCommunicator* remember_communicator(void* communicator, const Rendezvous& place,
                                         const LibraryIdentity& library);
// Runs when that creation has ended.
void make_ready(KnownCommunicator& known, void* communicator, const void* in_library);
// For a communicator that has been created. If `place` has no size, the library is asked.
KnownCommunicator* adopt_communicator(void* communicator, Rendezvous place, const void* in_library);
// A creation has ended without showing its handle.
void expect_communicator(std::uint64_t id);

// Runs before an abort. This never calls the GPU runtime, which may be blocked until the abort.
void note_abort(const KnownCommunicator& known);
void close_communicator(KnownCommunicator& known);
void forget_communicator(void* communicator, const KnownCommunicator& as_it_was);

// Ends a group that was launched in the background, if there is one.
void end_launch(KnownCommunicator& known, bool is_at_once);
// Call this before using the communicator, since a watchdog's poll may be ending a pending call.
void wait_for_watchdog(const KnownCommunicator& known);

}  // namespace ringside::probe
