// Events for a plugin that is older than the library, as the library's own adapters would give
// them.
#pragma once

#include <cstring>

#include "probe/nccl/abi.h"
#include "probe/nccl/names.h"

namespace ringside::probe::nccl {

constexpr int events_of_version(int version) {
  constexpr std::array kLastType = {kProxyCtrl,    kProxyCtrl,     kNetPlugin,  kNetPlugin,
                                    kKernelLaunch, kRcclProxyDiag, kKernelPhase};
  return version < 7 ? kLastType[version - 1] * 2 - 1 : ~0;
}

// Whether a plugin with this mask gets events of this type: asking for one brings its ancestors.
constexpr bool mask_implies(int mask, std::uint64_t type, int version) {
  const int kernels = kKernelCh | (version >= 7 ? kKernelPhase : 0);
  const int transfers = kProxyOp | kProxyStep | kNetPlugin | kernels;
  const int copies = kCeColl | kCeSync | kCeBatch;
  switch (type) {
    case kProxyStep: return (mask & (kProxyStep | kNetPlugin)) != 0;
    case kProxyOp: return (mask & (kProxyOp | kProxyStep | kNetPlugin)) != 0;
    case kKernelCh: return (mask & kernels) != 0;
    case kColl: return (mask & (kColl | transfers)) != 0;
    case kP2p: return (mask & (kP2p | transfers)) != 0;
    case kGroup: return (mask & (kGroup | kColl | kP2p | transfers)) != 0;
    case kCollApi: return (mask & (kCollApi | kColl | transfers | copies)) != 0;
    case kP2pApi: return (mask & (kP2pApi | kP2p | transfers)) != 0;
    case kGroupApi: return (mask & ~kProxyCtrl) != 0;
    case kCeColl: return (mask & copies) != 0;
    default: return (mask & type) != 0;
  }
}

template <class From, class To>
void translate_identity(const From& from, To& to, std::uint64_t communicator_id) {
  if constexpr (requires { from.communicator_id; }) {
    to.name = from.name;
    to.communicator_id = from.communicator_id;
  } else if constexpr (requires { to.communicator_id; }) {
    to.communicator_id = communicator_id;
  }
  translate<Function>(from.function, to.function);
  translate<DataType>(from.datatype, to.datatype);
  to.count = from.count;
}

// Leaves the handles of parent and group for the caller to fill in.
template <int To, int From>
Event<To> translate_event(const Event<From>& from, std::uint64_t communicator_id) {
  static_assert(To <= From);
  Event<To> to;
  if constexpr (To == From) {
    std::memcpy(static_cast<void*>(&to), &from, sizeof to);
  } else if constexpr (To >= 5) {
    to.type = from.type;
    to.rank = from.rank;
    // Since v5 these layouts have only grown, and `coll` is the largest.
    std::memcpy(static_cast<void*>(&to.coll), &from.coll, sizeof to.coll);
  } else {
    std::memset(static_cast<void*>(&to), 0, sizeof to);
    to.type = static_cast<std::uint8_t>(from.type);
    to.rank = from.rank;
    if (from.type == kColl) {
      translate_identity(from.coll, to.coll, communicator_id);
      to.coll.sequence = from.coll.sequence;
      to.coll.send_buffer = from.coll.send_buffer;
      to.coll.receive_buffer = from.coll.receive_buffer;
      to.coll.root = from.coll.root;
      to.coll.channels = from.coll.channels;
      to.coll.warps = from.coll.warps;
      translate<Algorithm>(from.coll.algorithm, to.coll.algorithm);
      translate<Protocol>(from.coll.protocol, to.coll.protocol);
    } else if (from.type == kP2p) {
      translate_identity(from.p2p, to.p2p, communicator_id);
      to.p2p.buffer = from.p2p.buffer;
      to.p2p.peer = from.p2p.peer;
      if constexpr (To == 4) to.p2p.channels = from.p2p.channels;
    } else {
      // The largest of the other events, which are the same in every version that has them.
      std::memcpy(&to.proxy_op, &from.proxy_op, sizeof to.proxy_op);
    }
  }
  return to;
}

}  // namespace ringside::probe::nccl
