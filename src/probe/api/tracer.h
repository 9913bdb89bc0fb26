// How a source tells the probe of a call into NCCL or RCCL. Our own hooks are one source, and
// rocprofiler-sdk's callbacks another. A call that begins within another on the same thread is
// ignored, so one that both see is one call.
#pragma once

#include <cstddef>

#include "format/vocabulary.h"

namespace ringside::probe {

// Numbers are the library's own (nccl.h). Pointers must stay valid until `leave`.
struct LibraryCall {
  enum class Kind : std::uint8_t {
    kCommunicate,
    kGroupStart,
    kGroupEnd,
    kInitRank,
    kInitAll,
    kSplit,
    kShrink,
    kFinalize,
    kDestroy,
    kAbort,
    kGetAsyncError,
  };

  Kind kind = Kind::kCommunicate;
  // For kSplit and kShrink, the parent.
  void* communicator = nullptr;

  // kCommunicate.
  Function function = Function::kUnknown;
  int datatype = 0;
  int reduction = 0;
  // Root or peer.
  int peer = -1;
  std::size_t count = 0;
  const void* send_buffer = nullptr;
  const void* receive_buffer = nullptr;
  // Of an all-to-all with a count per peer; otherwise null.
  const std::size_t* send_counts = nullptr;
  const std::size_t* receive_counts = nullptr;

  // Where the library puts the new communicator, or `size` of them for kInitAll.
  void** created = nullptr;
  // kInitRank: its 128 bytes.
  const void* unique_id = nullptr;
  int size = 0;
  int rank = 0;
  // kSplit.
  int color = 0;

  // kGetAsyncError: where the library puts it.
  const int* async_error = nullptr;

  // The return address of the program's call, and any address within the library. Either may be
  // null; the library is then taken to be RCCL.
  const void* caller = nullptr;
  const void* library = nullptr;
};

// Both are called on the calling thread, with the same arguments.
struct LibraryTracer {
  void (*enter)(const LibraryCall& call);
  void (*leave)(const LibraryCall& call, int result);
};

}  // namespace ringside::probe

// The preloaded hooks define it. It gives null if API calls are not to be recorded.
extern "C" [[gnu::weak, gnu::visibility("default")]] const ringside::probe::LibraryTracer*
ringside_internal_library_tracer();
