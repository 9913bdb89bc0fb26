// The part of OpenMP 5.2's tool interface (omp-tools.h) that Ringside uses.
#pragma once

#include <cstdint>

namespace ringside::ompt {

// The runtime keeps one for the tool with each task and parallel region. It starts as 0.
using Data = std::uint64_t;

enum class Callback : int {
  kParallelBegin = 3,
  kParallelEnd = 4,
  kTaskCreate = 5,
  kTaskSchedule = 6,
  kImplicitTask = 7,
  kSyncRegionWait = 16,
  kWork = 20,
  kMasked = 21,
  kMutexAcquire = 26,
  kMutexAcquired = 27,
  kTarget = 33,
  kTargetDataOperation = 34,
  kTargetSubmit = 35,
};

enum class Endpoint : int { kBegin = 1, kEnd = 2, kBoth = 3 };

// All other values are barriers.
enum class SyncRegion : int { kTaskwait = 5, kTaskgroup = 6, kReduction = 7 };

// All other values are loops, by their schedules.
enum class Work : int {
  kSections = 2,
  kSingleExecutor = 3,
  kSingleOther = 4,
  kWorkshare = 5,
  kDistribute = 6,
  kTaskloop = 7,
  kScope = 8,
};

// All other values are locks.
enum class Mutex : int { kCritical = 5, kAtomic = 6, kOrdered = 7 };

enum class TaskStatus : int { kComplete = 1, kYield = 2, kCancel = 3, kDetach = 4, kSwitch = 7 };

inline constexpr int kInitialTask = 1;
inline constexpr int kExplicitTask = 4;

// The forms with `nowait` are 8 higher.
enum class Target : int { kRegion = 1, kEnterData = 2, kExitData = 3, kUpdate = 4 };
// The asynchronous forms are 16 higher.
enum class DataOperation : int { kAllocate = 1, kToDevice = 2, kFromDevice = 3, kDelete = 4 };

using Function = void (*)();
using Lookup = Function (*)(const char* name);
using SetCallback = int (*)(Callback event, Function callback);

struct Tool {
  int (*initialize)(Lookup lookup, int initial_device, Data* tool);
  void (*finalize)(Data* tool);
  Data data;
};

}  // namespace ringside::ompt
