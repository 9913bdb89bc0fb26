// A thread's state within its calls of NCCL or RCCL. Calls that do not fit in these tables are
// still recorded, but as if their group had ended at once.
#pragma once

#include "probe/api/blocking_calls.h"

namespace ringside::probe {

struct ThreadState {
  // A communicator that the open group has calls for.
  struct Member {
    KnownCommunicator* known = nullptr;
    stream::Marker* marker = nullptr;
    Batch batch;
  };

  // The library reports calls to an old plugin only by their buffers.
  struct MadeCall {
    std::uint64_t serial = 0;
    const void* send_buffer = nullptr;
    const void* receive_buffer = nullptr;
  };

  int depth = 0;
  int group_depth = 0;
  // The open group's number, or 0 until it has a call.
  std::uint32_t group = 0;
  // The serial of the call that the thread is in; 0 if that has no slot.
  std::uint64_t current_call = 0;
  std::size_t member_count = 0;
  std::size_t call_count = 0;
  std::size_t open_count = 0;
  std::array<Member, 64> members;
  std::array<MadeCall, 64> calls;
  std::array<OpenCall, 33> open_calls;
};

inline constinit thread_local ThreadState thread_state;

}  // namespace ringside::probe
