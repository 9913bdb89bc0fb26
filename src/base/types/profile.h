// The words of the system profiler. It needs only the C runtime, as far as the probe uses it.
#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <string_view>

#include "base/types/collectives.h"

namespace ringside {

// What can be switched on and off. Recordings store these numbers, as the sources of regions.
enum class Category : std::uint8_t {
  kRegions,
  kRoctx,
  kNvtx,
  kCollectives,
  kRunning,
  kBlocked,
  kPython,
  kProcesses,
  kCpuFrequency,
  kNetwork,
  kInfiniband,
  kApi,
  kMpi,
  kGpu,
  kDevices,
  kTorch,
  kFunctions,
  kOpenMp,
  kKokkos,
  kLocks,
};

inline constexpr std::array<const char*, 20> kCategoryNames = {
    "regions",   "roctx",         "nvtx",      "collectives", "running", "blocked", "python",
    "processes", "cpu-frequency", "network",   "infiniband",  "api",     "mpi",     "gpu",
    "devices",   "torch",         "functions", "openmp",      "kokkos",  "locks"};

// What interrupts a running thread for a sample. Recordings store these numbers.
enum class SampleClock : std::uint8_t {
  kNone,
  // Any rate, in user code. A CPU timer adds the time in the kernel, where that is harmless.
  kPerf,
  // At most the rate of the kernel's tick.
  kCpuTimer,
};

// A place in the code has one of these for each function that is inlined there, outermost first.
struct CodePlace {
  std::uint32_t id = 0;
  Language language = Language::kNative;
  std::string function;
  std::string file;
  std::int32_t line = 0;
  std::string module;
  std::string build_id;
  std::uint64_t offset = 0;
};

enum class Unit : std::uint8_t {
  kNone,
  kBytes,
  kSeconds,
  kHertz,
  kPercent,
  kWatts,
  kCelsius,
  kBytesPerSecond
};

// The names of those series of a process that outputs pick out.
namespace metric {
inline constexpr std::string_view kUserTime = "CPU time in user code";
inline constexpr std::string_view kKernelTime = "CPU time in the kernel";
inline constexpr std::string_view kRunQueueWait = "run-queue wait";
inline constexpr std::string_view kResidentMemory = "resident memory";
inline constexpr std::string_view kRead = "read";
inline constexpr std::string_view kWritten = "written";
}  // namespace metric

// How the name of a process's series of allocated memory begins. The device's bus id follows.
inline constexpr std::string_view kGpuMemorySeries = "allocated on GPU ";

}  // namespace ringside
