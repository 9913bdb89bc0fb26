// What we use of roctracer's interface, with the layouts and numbers of its headers for version 4.
// The kinds of work are OpenCL's types of command, which HIP's runtime passes on.
#pragma once

#include <cstddef>
#include <cstdint>

namespace ringside::roctracer::abi {

inline constexpr std::uint32_t kMajor = 4;

enum class Domain : std::uint32_t { kWork = 2, kCalls = 3 };

// The start of what a call's callback is given.
struct Call {
  std::uint64_t correlation;
  std::uint32_t has_returned;
  std::uint64_t first_argument;
};

enum class Operation : std::uint32_t { kDispatch, kCopy };

enum class Command : std::uint32_t {
  kKernel = 0x11f0,
  kGraphKernel = 0x11f1,
  kRead = 0x11f3,
  kWrite = 0x11f4,
  kReadRectangle = 0x1201,
  kWriteRectangle = 0x1202,
  kFill = 0x1207,
};

struct Work {
  Domain domain;
  Command command;
  Operation operation;
  std::uint64_t correlation;
  // CLOCK_BOOTTIME.
  std::uint64_t begin;
  std::uint64_t end;
  // The GPU's number in the driver's topology.
  std::uint32_t node;
  std::uint64_t queue;
  union {
    std::uint64_t bytes;
    const char* kernel_name;
  };
};

struct PoolProperties {
  std::uint32_t mode = 0;
  std::size_t buffer_size = 0;
  void* allocate = nullptr;
  void* allocator_data = nullptr;
  void (*take)(const Work* begin, const Work* end, void* data) = nullptr;
  void* data = nullptr;
};

}  // namespace ringside::roctracer::abi
