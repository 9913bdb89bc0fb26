// The communicators of NCCL and RCCL, as their API shows them: from creation to the end.
#pragma once

#include "probe/api/tracer.h"
#include "probe/process.h"

namespace ringside::probe {

// ncclInProgress, which a nonblocking communicator returns, and which is no error.
inline constexpr int kInProgress = 7;

// A process may have several copies of the library, and only a communicator's own understands it.
struct Queries {
  int (*count)(void*, int*) = nullptr;
  int (*user_rank)(void*, int*) = nullptr;
};

struct KnownCommunicator {
  Meeting place;
  // Ours, or the plugin's once a call has shown which that is.
  Handle recorded;
  // There is no plugin, so its calls are ours to record.
  bool is_ours = false;
  std::uint32_t splits = 0;
  // The serial of a creation that goes on in the background: its own, or that of a child.
  std::uint64_t pending = 0;
  bool is_ready = false;
  int last_error = 0;
};

// A call that has begun to create communicators.
struct Creation {
  LibraryCall::Kind kind = LibraryCall::Kind::kInitRank;
  std::uint64_t serial = 0;
  // Of the new communicator, as far as the arguments say.
  Meeting place{};
  // The program need keep that place only as long as the library writes to it: for a child until
  // the group ends, and otherwise until the call returns.
  void** created = nullptr;
  void* communicator = nullptr;
  // Of a split or shrink.
  void* parent = nullptr;
  bool expects_child = false;
  Queries queries{};
};

// Null if its creation was not seen.
KnownCommunicator* find_communicator(const void* communicator);

Creation begin_creation(const LibraryCall& call);
// When its call has returned.
void take_handle(Creation& creation, bool is_grouped, int result);
// When its call, or the group around that, has returned.
void conclude_creation(const Creation& creation, int result);
// When what went on in the background is seen to have ended.
void settle_communicator(KnownCommunicator& known, void* communicator, int result);
void forget_communicator(void* communicator);

// Ends one of the ApiRecorder's calls, with the library's words for an error.
void end_api_call(Recorder& recorder, std::uint64_t serial, int result);

}  // namespace ringside::probe
