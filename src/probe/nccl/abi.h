// The profiler plugin interface of NCCL and RCCL, versions 1 to 8. Layouts and numbers are from
// src/include/plugin/nccl_profiler.h and profiler/profiler_v*.h of NVIDIA/nccl and of RCCL in
// ROCm/rocm-systems. Events that are neither recorded nor translated have no layout here.
#pragma once

#include <sys/types.h>

#include <array>
#include <cstddef>
#include <cstdint>

namespace ringside::probe::nccl {

inline constexpr int kSuccess = 0;

// An event's type, and its bit in the mask.
enum EventType : int {
  kGroup = 1 << 0,
  kColl = 1 << 1,
  kP2p = 1 << 2,
  kProxyOp = 1 << 3,
  kProxyStep = 1 << 4,
  kProxyCtrl = 1 << 5,
  kKernelCh = 1 << 6,
  kNetPlugin = 1 << 7,
  kGroupApi = 1 << 8,
  kCollApi = 1 << 9,
  kP2pApi = 1 << 10,
  kKernelLaunch = 1 << 11,
  kCeColl = 1 << 12,
  kCeSync = 1 << 13,
  kCeBatch = 1 << 14,
  // The same bit: the first only in RCCL's v6, the second from v7 on in both libraries.
  kRcclProxyDiag = 1 << 15,
  kKernelPhase = 1 << 15,
  // RCCL has since moved its event to this bit, also for older plugins.
  kRcclProxyDiagSinceV7 = 1 << 16,
};

enum State : int {
  kOpSendRemFifoWait = 1,  // Until v3.
  kStepSendGpuWait = 8,
  kStepSendWait = 9,
  kStepRecvWait = 10,
  kStepRecvFlushWait = 11,
  kStepRecvGpuWait = 12,
  kCtrlIdle = 13,
  kCtrlAppendEnd = 18,
  kOpInProgress = 19,
  kStepSendPeerWait = 20,
  kKernelChStop = 22,
  kGroupEndApiStart = 24,
  // v7 has put the end of a kernel phase here. A proxy operation has no other state from here on,
  // so any is taken for this one.
  kRcclProxyDiagUpdate = 31,
};

// `version` is the newest interface that the library has.
constexpr int rccl_counters_bit(int version) {
  return version < 6 ? 0 : (version == 6 ? kRcclProxyDiag : kRcclProxyDiagSinceV7);
}

inline constexpr int kLogWarning = 2;
inline constexpr int kLogInfo = 3;
inline constexpr unsigned long kLogInit = 1;
inline constexpr unsigned long kLogAll = ~0UL;
using Logger = void (*)(int level, unsigned long flags, const char* file, int line,
                        const char* format, ...);

struct ProxyOp {
  pid_t pid;
  std::uint8_t channel;
  int peer, steps, chunk_size, is_send;
};

// RCCL's, from v6 on.
struct RcclProxyOp {
  ProxyOp common;
  std::uint64_t communicator_id;
  std::int64_t operation;
  std::int32_t function, protocol, pattern;
  std::uint32_t total_bytes, step_bytes;
  std::int32_t raw_steps;
};

struct RcclDiagArguments {
  static constexpr std::uint16_t kStampsTime = 1;
  static constexpr std::uint16_t kKeepsValue = 2;

  std::uint8_t counter;
  std::uint16_t flags;
  std::int64_t value, second_value;
};

// Until v3. From v4 on, the arguments are one word: a size, a count or a GPU time.
struct OldStateArguments {
  std::size_t transferred;
  int steps;
};

struct KernelCh {
  std::uint8_t channel;
  std::uint64_t device_time;  // From v4 on.
};

struct NetPlugin {
  std::int64_t id;
  void* data;
};

struct CollApi {
  const char* function;
  std::size_t count;
  const char* datatype;
  int root;
  void* stream;
  bool captured;
};

struct P2pApi {
  const char* function;
  std::size_t count;
  const char* datatype;
  void* stream;
  bool captured;
};

struct CollV1 {
  const char* name;
  std::uint64_t communicator_id, sequence;
  std::uint8_t function;
  const void* send_buffer;
  void* receive_buffer;
  std::size_t count;
  int root;
  std::uint8_t datatype;
  std::uint32_t reduction;
  std::size_t traffic_bytes;
  std::uint8_t channels, warps, algorithm, protocol;
  int is_collnet, is_nvls;
};

struct CollV2 {
  const char* name;
  std::uint64_t communicator_id, sequence;
  const char* function;
  const void* send_buffer;
  void* receive_buffer;
  std::size_t count;
  int root;
  const char* datatype;
  std::size_t traffic_bytes;
  std::uint8_t channels, warps;
  const char *algorithm, *protocol;
};

struct CollV3 {
  const char* name;
  std::uint64_t communicator_id, sequence;
  const char* function;
  const void* send_buffer;
  void* receive_buffer;
  std::size_t count;
  int root;
  const char* datatype;
  std::uint8_t channels, warps;
  const char *algorithm, *protocol;
};

struct CollV4 {
  std::uint64_t sequence;
  const char* function;
  const void* send_buffer;
  void* receive_buffer;
  std::size_t count;
  int root;
  const char* datatype;
  std::uint8_t channels, warps;
  const char *algorithm, *protocol;
};

struct CollV5 : CollV4 {
  void* group;
};

struct CollV7 : CollV5 {
  const char* kernel_variant;
  bool is_symmetric;
  std::uint64_t user_tag;
};

template <class Name>
struct OldP2p {
  const char* name;
  std::uint64_t communicator_id;
  Name function;
  void* buffer;
  Name datatype;
  std::size_t count;
  int peer;
};

struct P2pV4 {
  const char* function;
  void* buffer;
  const char* datatype;
  std::size_t count;
  int peer;
  std::uint8_t channels;
};

struct P2pV5 : P2pV4 {
  void* group;
};

// From v8 on, events and the arguments of states begin with these. They are 0 unless a plugin asks.
struct Timestamp {
  std::uint64_t time, uncertainty;
};
struct NoTimestamp {};

template <class Type, class Coll, class P2p, class Stamp = NoTimestamp>
struct EventLayout {
  Type type;
  void* parent;
  int rank;
  [[no_unique_address]] Stamp stamp;
  // `coll` is the largest member in every version, so the size is the library's.
  union {
    Coll coll;
    P2p p2p;
    ProxyOp proxy_op;
    RcclProxyOp rccl_proxy_op;
    int step;
    KernelCh kernel;
    NetPlugin net;
    CollApi coll_api;
    P2pApi p2p_api;
  };
};

template <int Version>
struct Event : EventLayout<std::uint64_t, CollV5, P2pV5> {};
template <>
struct Event<1> : EventLayout<std::uint8_t, CollV1, OldP2p<std::uint8_t>> {};
template <>
struct Event<2> : EventLayout<std::uint8_t, CollV2, OldP2p<const char*>> {};
template <>
struct Event<3> : EventLayout<std::uint8_t, CollV3, OldP2p<const char*>> {};
template <>
struct Event<4> : EventLayout<std::uint8_t, CollV4, P2pV4> {};
template <>
struct Event<7> : EventLayout<std::uint64_t, CollV7, P2pV5> {};
template <>
struct Event<8> : EventLayout<std::uint64_t, CollV7, P2pV5, Timestamp> {};

static_assert(sizeof(Event<1>) == 120 && sizeof(Event<2>) == 128 && sizeof(Event<3>) == 120);
static_assert(sizeof(Event<4>) == 104 && sizeof(Event<6>) == 112 && sizeof(Event<7>) == 136);
static_assert(sizeof(Event<8>) == 152);

// A state's own arguments, as older versions have them.
template <int Version>
void* without_timestamp(void* arguments) {
  return Version >= 8 && arguments != nullptr ? static_cast<Timestamp*>(arguments) + 1 : arguments;
}

using InitV1 = int (*)(void** context, int* mask);
using InitV4 = int (*)(void** context, int* mask, const char* name, std::uint64_t id, int nodes,
                       int size, int rank, Logger logger);
using InitV5 = int (*)(void** context, std::uint64_t id, int* mask, const char* name, int nodes,
                       int size, int rank, Logger logger);

using InitV8 = int (*)(void** context, std::uint64_t id, int* mask, const char* name, int nodes,
                       int size, int rank, Logger logger, void* config);
using StopV1 = int (*)(void* handle);
using StopV8 = int (*)(void* handle, void* event);

// What the symbol ncclProfiler_vN holds. Only `init`, `stop` and the layouts vary.
template <class Init, class Stop = StopV1>
struct Plugin {
  const char* name;
  Init init;
  int (*start)(void* context, void** handle, void* event);
  Stop stop;
  int (*change_state)(void* handle, int state, void* arguments);
  int (*finalize)(void* context);
};

// The arguments of `init`, of whichever version.
struct InitArguments {
  std::uint64_t id = 0;
  const char* name = nullptr;
  int nodes = 0;
  int size = 0;
  int rank = -1;
  Logger logger = nullptr;
  // Where a plugin asks for timestamps. We do not, since reading our own clock is cheaper.
  void* config = nullptr;
};

}  // namespace ringside::probe::nccl
