// The calls of NCCL and RCCL that the host waits in, and those that fail.
#pragma once

#include "probe/api/library_communicators.h"
#include "probe/api/tracer.h"

namespace ringside::probe {

struct OpenCall {
  BlockingCall::Kind kind = BlockingCall::Kind::kLocal;
  std::uint64_t serial = 0;
  const void* in_library = nullptr;
  LibraryIdentity library{};
  // The communicator that the call was made on; for a creation, the parent.
  void* communicator = nullptr;
  // A copy, for a call after which the library can give the address to another thread.
  KnownCommunicator closed{};

  // The new communicator's id, rank and size, as far as the arguments give them.
  Rendezvous place{};
  // The program need keep this variable only as long as the library writes to it: for a child until
  // the group ends, and otherwise until the call returns.
  void** created = nullptr;
  void* new_communicator = nullptr;
  bool expects_child = false;
};

// Runs when the call, or the group around it, has returned.
void conclude(OpenCall& call, int result);

// Runs when a nonblocking communicator's pending call is seen to have ended.
void settle(KnownCommunicator& known, void* communicator, const void* in_library, int result);

// Records the failure of a call that is not recorded as a blocking call.
void note_failure(const Hook& hook, const KnownCommunicator* known, int result);

}  // namespace ringside::probe
