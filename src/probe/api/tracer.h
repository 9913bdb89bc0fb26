// How the hooks tell the probe of a call into NCCL or RCCL. The library calls its own API, so a
// call that begins within another on the same thread is ignored. Numbers are the library's
// (nccl.h).
#pragma once

#include <cstddef>
#include <span>

#include "base/types/collectives.h"
#include "probe/hooks/hook.h"

namespace ringside::probe {

// A call that puts work on a stream.
struct DataCall {
  Function function = Function::kUnknown;
  void* communicator = nullptr;
  void* stream = nullptr;
  const void* send_buffer = nullptr;
  const void* receive_buffer = nullptr;
  std::size_t count = 0;
  int datatype = 0;
  // The peer, or a collective's root.
  int peer = -1;
  int reduction = 0;
  // For a one-sided call: how many signals it gives or awaits.
  int signals = 0;
  // For an all-to-all with a count per peer.
  const std::size_t* send_counts = nullptr;
  const std::size_t* receive_counts = nullptr;
};

// One function may stand for several calls.
void enter_data_call(const Hook& hook, std::span<const DataCall> calls);
void leave_data_call(const Hook& hook, int result);

void enter_group_start();
void leave_group_start();
void enter_group_end(bool is_simulated);
void leave_group_end(const Hook& hook, bool is_simulated, int result);

// A call that the host waits in, or in the ncclGroupEnd after it.
struct BlockingCall {
  enum class Kind : std::uint8_t {
    kInitRank,
    kInitAll,
    kSplit,
    kShrink,
    kGrow,
    kFinalize,
    kDestroy,
    kAbort,
    kRevoke,
    // Any other call: kCollective if all of the communicator's ranks must make it.
    kCollective,
    kLocal,
  };

  Kind kind = Kind::kLocal;
  // For a creation, the parent if there is one.
  void* communicator = nullptr;
  // Where the library puts the new communicator, or `size` of them for kInitAll.
  void** created = nullptr;
  // For kInitRank: the 128 bytes of the ncclUniqueId.
  const void* unique_id = nullptr;
  int size = 0;
  int rank = 0;
  // kSplit.
  int color = 0;
  // kShrink.
  std::span<const int> excluded{};
};

void enter_blocking_call(const Hook& hook, const BlockingCall& call);
void leave_blocking_call(int result);

void note_state(const Hook& hook, void* communicator, int state);

}  // namespace ringside::probe
