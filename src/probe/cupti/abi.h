// What we use of CUPTI 12 and 13, after NVIDIA's cupti_activity.h. Each record is declared only as
// far as we read it, and that part is the same in all its revisions.
// tests/standins/cupti_layouts.cc compares this with NVIDIA's headers.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

namespace ringside::cupti {

using Result = int;
inline constexpr Result kSuccess = 0;
inline constexpr Result kNotInitialized = 15;
inline constexpr Result kInvalidRecord = 21;
inline constexpr Result kHasAnotherSubscriber = 39;

inline constexpr std::uint32_t kForcedFlush = 1;
inline constexpr std::uint32_t kSystemThreadIds = 1;

enum class Domain : std::uint32_t { kDriver = 1, kRuntime, kResource };

enum class RecordKind : std::uint32_t {
  kCopy = 1,
  kFill = 2,
  kDriverCall = 4,
  kRuntimeCall = 5,
  kKernel = 10,
  kPeerCopy = 22,
  kMemory = 49,
};

enum MemoryKind : std::uint8_t {
  kUnknownMemory,
  kPageable,
  kPinned,
  kDevice,
  kArray,
  kManaged,
  kDeviceStatic,
  kManagedStatic,
};

enum class MemoryOperation : std::uint32_t { kAllocation = 1, kRelease };

struct CallRecord {
  RecordKind kind;
  std::uint32_t function;
  std::uint64_t start;
  std::uint64_t end;
  std::uint32_t process;
  std::uint32_t thread;
  std::uint32_t correlation;
  std::uint32_t result;
};

struct KernelRecord {
  RecordKind kind;
  std::array<std::byte, 12> configuration;
  std::uint64_t start;
  std::uint64_t end;
  std::uint64_t completed;
  std::uint32_t device;
  std::uint32_t context;
  std::uint32_t stream;
  std::array<std::byte, 40> shape;
  std::uint32_t correlation;
  std::int64_t grid;
  const char* name;
  std::array<std::byte, 44> launch;
  std::uint32_t graph;
};

struct CopyRecord {
  RecordKind kind;
  std::uint8_t direction;
  std::uint8_t from;
  std::uint8_t to;
  std::uint8_t flags;
  std::uint64_t bytes;
  std::uint64_t start;
  std::uint64_t end;
  std::uint32_t device;
  std::uint32_t context;
  std::uint32_t stream;
  std::uint32_t correlation;
  std::array<std::byte, 24> unread;
  std::uint32_t graph;
};

struct PeerCopyRecord {
  RecordKind kind;
  std::uint8_t direction;
  std::uint8_t from;
  std::uint8_t to;
  std::uint8_t flags;
  std::uint64_t bytes;
  std::uint64_t start;
  std::uint64_t end;
  std::uint32_t device;
  std::uint32_t context;
  std::uint32_t stream;
  std::array<std::byte, 16> peers;
  std::uint32_t correlation;
  std::array<std::byte, 16> unread;
  std::uint32_t graph;
};

struct FillRecord {
  RecordKind kind;
  std::uint32_t value;
  std::uint64_t bytes;
  std::uint64_t start;
  std::uint64_t end;
  std::uint32_t device;
  std::uint32_t context;
  std::uint32_t stream;
  std::uint32_t correlation;
  std::uint16_t flags;
  std::uint16_t to;
  std::array<std::byte, 20> unread;
  std::uint32_t graph;
};

struct MemoryRecord {
  RecordKind kind;
  MemoryOperation operation;
  std::uint32_t memory;
  std::uint32_t correlation;
  std::uint64_t address;
  std::uint64_t bytes;
  std::uint64_t time;
  std::uint64_t program_counter;
  std::uint32_t process;
  std::uint32_t device;
};

using BufferRequested = void (*)(std::uint8_t** buffer, std::size_t* size,
                                 std::size_t* most_records);
using BufferCompleted = void (*)(void* context, std::uint32_t stream, std::uint8_t* buffer,
                                 std::size_t size, std::size_t used);
using Callback = void (*)(void* data, Domain domain, std::uint32_t function, const void* details);

struct Functions {
  Result (*get_version)(std::uint32_t* version);
  Result (*get_result_string)(Result result, const char** text);
  Result (*get_timestamp)(std::uint64_t* nanoseconds);
  Result (*get_callback_name)(Domain domain, std::uint32_t function, const char** name);
  Result (*subscribe)(void** subscriber, Callback callback, void* data);
  Result (*unsubscribe)(void* subscriber);
  Result (*get_thread_id_type)(std::uint32_t* type);
  Result (*set_thread_id_type)(std::uint32_t type);
  Result (*register_callbacks)(BufferRequested requested, BufferCompleted completed);
  Result (*enable)(RecordKind kind);
  Result (*disable)(RecordKind kind);
  Result (*flush_all)(std::uint32_t flags);
  Result (*get_next_record)(std::uint8_t* buffer, std::size_t used, RecordKind** record);
  Result (*get_dropped_records)(void* context, std::uint32_t stream, std::size_t* dropped);
  // Null before CUDA 12.5.
  Result (*enable_driver_call)(std::uint32_t function, std::uint8_t is_enabled);
  Result (*enable_runtime_call)(std::uint32_t function, std::uint8_t is_enabled);
};

}  // namespace ringside::cupti
