// What we use of rocprofiler-sdk's interface, with the layouts and numbers of its headers for 0.6
// and 1.x. A structure ends where our need of it does. tests/system/rocprofiler_layouts.cc compares
// them with a real SDK's.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

namespace ringside::rocprofiler::abi {

enum class Domain : int {
  kHipRuntime = 5,
  kCodeObject = 10,
  kDispatch = 12,
  kCopy = 13,
  kAllocation = 16,
};

enum class Phase : int { kNone, kEnter, kExit };

inline constexpr int kRegisterKernel = 2;
inline constexpr int kCompleteKernel = 2;
enum class Direction : int { kHostToHost = 1, kHostToDevice, kDeviceToHost, kDeviceToDevice };
enum class MemoryChange : int { kAllocate = 1, kAllocateVirtual, kFree, kFreeVirtual };

// Only these two structures differ between the SDK's versions 0.6 and 1.x.
struct Family0 {
  struct ClientId {
    const char* name;
  };
  struct Record {
    std::uint64_t context;
    std::uint64_t thread;
    std::uint64_t correlation;
    std::uint64_t external_correlation;
    Domain domain;
    int operation;
    Phase phase;
    const void* payload;
  };
};

struct Family1 {
  struct ClientId {
    std::size_t size;
    const char* name;
  };
  struct Record {
    std::uint64_t context;
    std::uint64_t thread;
    std::uint64_t correlation;
    std::uint64_t external_correlation;
    std::uint64_t ancestor_correlation;
    Domain domain;
    int operation;
    Phase phase;
    const void* payload;
  };
};

struct Tool {
  std::size_t size = sizeof(Tool);
  int (*initialize)(void* finalize_early, void* data) = nullptr;
  void (*finalize)(void* data) = nullptr;
  void* data = nullptr;
};

using Configure = Tool* (*)(std::uint32_t version, const char* version_text, std::uint32_t priority,
                            void* client_id);

inline constexpr int kAgentLayout = 1;
inline constexpr int kGpuAgent = 2;

struct Agent {
  std::uint64_t size;
  std::uint64_t id;
  int type;
  std::array<std::uint32_t, 22> properties;
  // The bus, device and function.
  std::uint32_t location;
  std::uint32_t domain;
};

// The payloads. Times are CLOCK_BOOTTIME.
struct KernelSymbol {
  std::uint64_t size;
  std::uint64_t kernel;
  std::uint64_t code_object;
  const char* name;
};

struct Dispatch {
  std::uint64_t size;
  std::uint64_t begin;
  std::uint64_t end;
  std::uint64_t size_of_rest;
  std::uint64_t agent;
  std::uint64_t queue;
  std::uint64_t kernel;
};

struct Copy {
  std::uint64_t size;
  std::uint64_t begin;
  std::uint64_t end;
  std::uint64_t to_agent;
  std::uint64_t from_agent;
  std::uint64_t bytes;
};

struct Allocation {
  std::uint64_t size;
  std::uint64_t begin;
  std::uint64_t end;
  std::uint64_t agent;
  std::uint64_t address;
  std::uint64_t bytes;
};

// Counters, as in 1.x. The SDK passes CountedDispatch by value, and its beginning will do.
inline constexpr int kCounterLayout = 1;

struct CounterInfo {
  std::uint64_t id;
  const char* name;
  std::array<const void*, 4> rest;
};

struct CountedDispatch {
  std::uint64_t size;
  std::uint64_t correlation;
  std::uint64_t external_correlation;
  std::uint64_t begin;
  std::uint64_t end;
  std::uint64_t size_of_rest;
  std::uint64_t agent;
  std::uint64_t queue;
  std::uint64_t kernel;
};

struct CounterRecord {
  std::uint64_t instance;
  double value;
  std::array<std::uint64_t, 3> rest;
};

// A call's payload is its size, a union of arguments and a union of results. The first union grows
// with the library, so the second is found from the end.
inline constexpr std::size_t kArgumentsOffset = 8;
inline constexpr std::size_t kHipResultSize = 24;

}  // namespace ringside::rocprofiler::abi
