// The calls of NCCL and RCCL that the host waits in, and those that fail.
#pragma once

#include "probe/api/library_communicators.h"
#include "probe/api/tracer.h"

namespace ringside::probe {

// A blocking call that has begun.
struct OpenCall {
  BlockingCall::Kind kind = BlockingCall::Kind::kLocal;
  std::uint64_t serial = 0;
  const void* in_library = nullptr;
  LibraryIdentity library{};
  // The one that it was made on; of a creation, the parent.
  void* communicator = nullptr;
  // A copy, for a call after which the library can give the address to another thread.
  KnownCommunicator closed{};

  // Of the new communicator, as far as the arguments say.
  Meeting place{};
  // The program need keep that place only as long as the library writes to it: for a child until
  // the group ends, and otherwise until the call returns.
  void** created = nullptr;
  void* new_communicator = nullptr;
  bool expects_child = false;
};

// When its call, or the group around that, has returned.
void conclude(OpenCall& call, int result);

// When what went on in the background is seen to have ended.
void settle(KnownCommunicator& known, void* communicator, const void* in_library, int result);

// Of a call that is not otherwise kept as a blocking one.
void note_failure(const Hook& hook, const KnownCommunicator* known, int result);

}  // namespace ringside::probe
