// The words of collective communication, for every vendor. Recordings store these numbers: append
// only. A reader may meet numbers it does not know, and shows them as unknown.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <string_view>

namespace ringside {

// A flag that any byte is a valid value of, unlike bool.
using Flag = std::uint8_t;

enum class Language : std::uint8_t { kNative, kPython };

enum class Function : std::uint8_t {
  kUnknown,
  kAllReduce,
  kAllGather,
  kReduceScatter,
  kBroadcast,
  kReduce,
  kSend,
  kRecv,
  kAllToAll,
  kGather,
  kScatter,
  kBarrier,
  kScan,
  kExclusiveScan,
  // Of a communicator.
  kCreation,
  // Waiting for a message without receiving it.
  kProbe,
  // One-sided. A put and a bare signal both signal the peer, and need no call of it.
  kPutSignal,
  kSignal,
  kWaitSignal,
  // Any other call that the host waits in, as to destroy a communicator or register a buffer.
  kManagement,
  // PyTorch's, which does not pair up with a plain barrier.
  kMonitoredBarrier,
  // On one of MPI's windows, with one peer. A post lets its peer start, and a completion ends its
  // peer's wait. The last three need no call of the peer, which is -1 for all members.
  kWinPost,
  kWinStart,
  kWinComplete,
  kWinWait,
  kWinLock,
  kWinUnlock,
  kWinFlush,
  // The rest are collectives. A window is created, and a file opened, on its parent.
  kNeighborAllGather,
  kNeighborAllToAll,
  kWinCreate,
  kWinFence,
  kWinFree,
  kFileOpen,
  kFileClose,
  kFileRead,
  kFileWrite,
  kFileSeek,
  kFileSync,
  kFileSetView,
  kFileSetSize,
  kFileSetInfo,
  kDisconnect,
};

// MPI's windows, files and persistent collectives each order their calls by themselves, as a
// communicator does. An intercommunicator's members are its two groups, one after the other.
enum class CommunicatorKind : std::uint8_t { kPlain, kInter, kWindow, kFile, kRequest };

// The `detail` of a call that locks a window.
enum class LockType : std::uint8_t { kShared, kExclusive, kUnchecked };

enum class DataType : std::uint8_t {
  kUnknown,
  kInt8,
  kUint8,
  kInt32,
  kUint32,
  kInt64,
  kUint64,
  kFloat16,
  kFloat32,
  kFloat64,
  kBfloat16,
  kFloat8E4M3,
  kFloat8E5M2,
  // MPI lets ranks describe the same data by different types, so often only its size is kept.
  kBytes,
};

enum class Reduction : std::uint8_t { kUnknown, kSum, kProduct, kMax, kMin, kAverage, kCustom };

enum class Algorithm : std::uint8_t {
  kUnknown,
  kTree,
  kRing,
  kCollNetDirect,
  kCollNetChain,
  kNvls,
  kNvlsTree,
  kPat,
};

enum class Protocol : std::uint8_t { kUnknown, kLL, kLL128, kSimple };

enum class Vendor : std::uint8_t { kUnknown, kNccl, kRccl, kMpi, kTorch };

// The table's entry for `value`, or its first entry if the value is not in it.
template <class Entry, std::size_t Size, class Enum>
constexpr Entry entry_for(const std::array<Entry, Size>& table, Enum value) {
  const auto index = static_cast<std::size_t>(value);
  return table[index < Size ? index : 0];
}

constexpr const char* name_of(Function function) {
  return entry_for(std::array{"a collective",
                              "AllReduce",
                              "AllGather",
                              "ReduceScatter",
                              "Broadcast",
                              "Reduce",
                              "Send",
                              "Recv",
                              "AllToAll",
                              "Gather",
                              "Scatter",
                              "Barrier",
                              "Scan",
                              "Exscan",
                              "Creation",
                              "Probe",
                              "PutSignal",
                              "Signal",
                              "WaitSignal",
                              "Management",
                              "MonitoredBarrier",
                              "WinPost",
                              "WinStart",
                              "WinComplete",
                              "WinWait",
                              "WinLock",
                              "WinUnlock",
                              "WinFlush",
                              "NeighborAllGather",
                              "NeighborAllToAll",
                              "WinCreate",
                              "WinFence",
                              "WinFree",
                              "FileOpen",
                              "FileClose",
                              "FileRead",
                              "FileWrite",
                              "FileSeek",
                              "FileSync",
                              "FileSetView",
                              "FileSetSize",
                              "FileSetInfo",
                              "Disconnect"},
                   function);
}

constexpr const char* name_of(CommunicatorKind kind) {
  return entry_for(std::array{"communicator", "intercommunicator", "window", "file", "request"},
                   kind);
}

constexpr const char* name_of(DataType type) {
  return entry_for(
      std::array{"unknown type", "int8", "uint8", "int32", "uint32", "int64", "uint64", "float16",
                 "float32", "float64", "bfloat16", "float8e4m3", "float8e5m2", "bytes"},
      type);
}

constexpr const char* name_of(Reduction reduction) {
  return entry_for(std::array{"unknown", "sum", "product", "max", "min", "average", "custom"},
                   reduction);
}

constexpr const char* name_of(Algorithm algorithm) {
  return entry_for(std::array{"unknown", "Tree", "Ring", "CollNetDirect", "CollNetChain", "NVLS",
                              "NVLSTree", "PAT"},
                   algorithm);
}

constexpr const char* name_of(Protocol protocol) {
  return entry_for(std::array{"unknown", "LL", "LL128", "Simple"}, protocol);
}

constexpr std::uint64_t size_of(DataType type) {
  return entry_for(std::array{1, 1, 1, 4, 4, 8, 8, 2, 4, 8, 2, 1, 1, 1}, type);
}

// One test, and no branch: the probe asks these of every call.
template <Function... Members>
constexpr bool is_among(Function function) {
  constexpr std::uint64_t kSet = ((std::uint64_t{1} << static_cast<unsigned>(Members)) | ...);
  return (kSet >> std::min(static_cast<unsigned>(function), 63U) & 1) != 0;
}

// MPI's passive target synchronization.
constexpr bool is_passive(Function function) {
  return is_among<Function::kWinLock, Function::kWinUnlock, Function::kWinFlush>(function);
}

constexpr bool is_one_sided(Function function) {
  return is_among<Function::kPutSignal, Function::kSignal, Function::kWaitSignal,
                  Function::kWinPost, Function::kWinStart, Function::kWinComplete,
                  Function::kWinWait, Function::kWinLock, Function::kWinUnlock,
                  Function::kWinFlush>(function);
}

constexpr bool is_point_to_point(Function function) {
  return is_among<Function::kSend, Function::kRecv, Function::kProbe, Function::kPutSignal,
                  Function::kSignal, Function::kWaitSignal, Function::kWinPost, Function::kWinStart,
                  Function::kWinComplete, Function::kWinWait, Function::kWinLock,
                  Function::kWinUnlock, Function::kWinFlush>(function);
}

constexpr bool is_outgoing(Function function) {
  return is_point_to_point(function) &&
         !is_among<Function::kRecv, Function::kProbe, Function::kWaitSignal, Function::kWinWait>(
             function);
}

// Whether its count means anything.
constexpr bool has_payload(Function function) {
  return function < Function::kWinPost
             ? !is_among<Function::kBarrier, Function::kMonitoredBarrier, Function::kCreation,
                         Function::kManagement, Function::kSignal, Function::kWaitSignal>(function)
             : is_among<Function::kNeighborAllGather, Function::kNeighborAllToAll>(function);
}

constexpr bool has_root(Function function) {
  return is_among<Function::kBroadcast, Function::kReduce, Function::kGather, Function::kScatter>(
      function);
}

constexpr bool reduces(Function function) {
  return is_among<Function::kAllReduce, Function::kReduce, Function::kReduceScatter,
                  Function::kScan, Function::kExclusiveScan>(function);
}

constexpr bool is_barrier(Function function) {
  return is_among<Function::kBarrier, Function::kMonitoredBarrier>(function);
}

// No rank can finish such a collective before every rank has begun it.
constexpr bool synchronizes(Function function) {
  return function == Function::kAllReduce || function == Function::kAllGather ||
         function == Function::kReduceScatter || function == Function::kAllToAll ||
         is_barrier(function);
}

// What a blocking call of a library does.
enum class ApiAction : std::uint8_t {
  // A collective, send or receive, which is listed with these only if it failed.
  kCommunicate,
  kCreate,
  kFinalize,
  kDestroy,
  kAbort,
  // MPI_Abort, whose code is the result.
  kEndJob,
  // Another blocking call that all of a communicator's ranks must make, as to register a window.
  kCollective,
  // Another blocking call that needs no other rank, as to register a buffer.
  kLocal,
  // A wait for keys in a store, which any rank may set. Its message has the keys.
  kAwaitKeys,
  // A wait until the messages of earlier, buffered sends have been delivered.
  kAwaitSends,
};

constexpr bool closes(ApiAction action) {
  return action == ApiAction::kFinalize || action == ApiAction::kDestroy ||
         action == ApiAction::kAbort;
}

// Sequence numbers count within a series of calls that the library matches by order: all
// collectives of a communicator, or its sends to one peer, or its receives from one. kReductions
// repeats the collectives with their reduction operators, for as long as all are known. The last
// four only count: the one-sided signals to a peer and those awaited from it, such as a window's
// posts and starts; and the same for the completions of accesses to a window.
enum class SeriesKind : std::uint8_t {
  kCollectives,
  kSends,
  kReceives,
  kReductions,
  kSignals,
  kAwaitedSignals,
  kCompletions,
  kAwaitedCompletions
};

struct SeriesKey {
  // Its index among the process's own.
  std::uint16_t communicator = 0;
  SeriesKind kind = SeriesKind::kCollectives;
  std::int32_t peer = 0;

  static constexpr SeriesKey of(std::uint16_t communicator, Function function, std::int32_t peer) {
    if (!is_point_to_point(function)) return {communicator, SeriesKind::kCollectives, 0};
    if (is_one_sided(function)) [[unlikely]] {
      if (function == Function::kWinComplete) return {communicator, SeriesKind::kCompletions, peer};
      if (function == Function::kWinWait) {
        return {communicator, SeriesKind::kAwaitedCompletions, peer};
      }
      const bool waits = function == Function::kWaitSignal || function == Function::kWinStart;
      return {communicator, waits ? SeriesKind::kAwaitedSignals : SeriesKind::kSignals, peer};
    }
    return {communicator, function == Function::kSend ? SeriesKind::kSends : SeriesKind::kReceives,
            peer};
  }

  constexpr std::uint64_t packed() const {
    return std::uint64_t{communicator} << 32 | static_cast<std::uint64_t>(kind) << 29 |
           (static_cast<std::uint32_t>(peer) & 0x1fffffff);
  }
  bool operator==(const SeriesKey&) const = default;
};

// The steps of one transfer that have passed each stage, in the order of the stages.
struct StepCounters {
  // Offered to the GPU (send) or to the network (receive).
  std::uint32_t posted = 0;
  // Filled by the GPU (send) or arrived (receive).
  std::uint32_t filled = 0;
  // Handed to the network (send) or to the GPU (receive).
  std::uint32_t transmitted = 0;
  std::uint32_t done = 0;

  bool operator==(const StepCounters&) const = default;
};

// How far off a call's times are is stored as a power of two, in nanoseconds. In its place, this
// says that they are exact, but are those of the whole replay that the call is part of.
inline constexpr std::uint8_t kTimesOfReplay = 1;

constexpr std::int64_t time_error_of(std::uint8_t bits) {
  return bits > kTimesOfReplay ? std::int64_t{1} << std::min<int>(bits, 56) : 0;
}

}  // namespace ringside
