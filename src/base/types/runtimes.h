// What the probe calls the regions of OpenMP, Kokkos and locks, as far as reports pick them out.
// Recordings store these words. It needs only the C runtime.
#pragma once

#include <array>
#include <cstdint>

namespace ringside {

enum class LockKind : std::uint8_t {
  kMutex,
  kRwlock,
  kSpinlock,
  kBarrier,
  kJoin,
  kCondition,
  kSemaphore,
};

inline constexpr std::array<const char*, 7> kLockKindNames = {
    "mutex", "rwlock", "spinlock", "barrier", "join", "condition", "semaphore"};

// How the names of regions begin. A label or a call site follows.
namespace region_prefix {
inline constexpr const char* kTeams = "omp teams";
inline constexpr const char* kParallel = "omp parallel";
inline constexpr const char* kBarrier = "omp barrier";
inline constexpr const char* kTask = "omp task";
inline constexpr const char* kTargetKernel = "omp target kernel";
inline constexpr const char* kTargetCopy = "omp target copy";
inline constexpr const char* kKokkosFor = "parallel_for ";
inline constexpr const char* kKokkosReduce = "parallel_reduce ";
inline constexpr const char* kKokkosScan = "parallel_scan ";
inline constexpr const char* kKokkosCopy = "deep_copy ";
}  // namespace region_prefix

namespace annotation_key {
inline constexpr const char* kThreadNumber = "thread number";
inline constexpr const char* kBytes = "bytes";
inline constexpr const char* kAwaitedThread = "for thread";
inline constexpr const char* kAwaitedSite = "for call";
}  // namespace annotation_key

}  // namespace ringside
