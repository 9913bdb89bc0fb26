// What we use of CUPTI's range profiler, which came with CUDA 12.6, and of its callbacks. The
// layouts are those of NVIDIA's cupti_range_profiler.h, cupti_profiler_host.h and
// cupti_callbacks.h. tests/standins/cupti_layouts.cc compares them.
#pragma once

#include "probe/cupti/abi.h"

namespace ringside::cupti {

inline constexpr Result kNotPermitted = 35;
inline constexpr Result kNotPermittedInVirtualMachine = 40;

inline constexpr std::uint32_t kContextEnds = 2;

struct CallDetails {
  std::uint32_t is_exit;
  const char* function;
  const void* arguments;
  const int* result;
  const char* kernel;
  void* context;
  std::uint32_t context_id;
  // CUPTI keeps it from the entry to the exit.
  std::uint64_t* kept;
  std::uint32_t correlation;
};

struct ResourceDetails {
  void* context;
};

// Where the stream is in the arguments of cuLaunchKernel and cuGraphLaunch, and in CUlaunchConfig.
inline constexpr std::size_t kStreamOfKernelLaunch = 40;
inline constexpr std::size_t kStreamOfGraphLaunch = 8;
inline constexpr std::size_t kStreamOfLaunchConfig = 32;

// Each function takes one structure, which begins with its size up to the end of its last field.
struct Preamble {
  std::size_t size = 0;
  void* reserved = nullptr;
};

struct OfObject {
  Preamble preamble{};
  void* object = nullptr;
};

struct ChipName {
  Preamble preamble{};
  std::size_t device = 0;
  const char* name = nullptr;
};

// Of a context's available counters, a host's configuration, or a profiler's results.
struct Image {
  Preamble preamble{};
  void* object = nullptr;
  std::size_t size = 0;
  std::uint8_t* bytes = nullptr;
};

struct ImageSize {
  Preamble preamble{};
  void* object = nullptr;
  std::size_t size = 0;
};

struct NewHost {
  Preamble preamble{};
  std::uint32_t profiler_type = 0;
  const char* chip = nullptr;
  const std::uint8_t* available = nullptr;
  void* host = nullptr;
};

struct NewMetrics {
  Preamble preamble{};
  void* host = nullptr;
  const char* const* names = nullptr;
  std::size_t count = 0;
};

struct Passes {
  Preamble preamble{};
  std::size_t size = 0;
  std::uint8_t* configuration = nullptr;
  std::size_t count = 0;
};

struct NewProfiler {
  Preamble preamble{};
  void* context = nullptr;
  void* profiler = nullptr;
};

struct ResultsSize {
  Preamble preamble{};
  void* profiler = nullptr;
  const char* const* names = nullptr;
  std::size_t count = 0;
  std::size_t ranges = 1;
  std::uint32_t range_tree_nodes = 1;
  std::size_t size = 0;
};

inline constexpr std::uint32_t kRangePerKernel = 1;
inline constexpr std::uint32_t kNoReplayByCupti = 3;

struct Configuration {
  Preamble preamble{};
  void* profiler = nullptr;
  std::size_t size = 0;
  const std::uint8_t* bytes = nullptr;
  std::size_t results_size = 0;
  std::uint8_t* results = nullptr;
  std::uint32_t range = kRangePerKernel;
  std::uint32_t replay = kNoReplayByCupti;
  std::size_t ranges = 1;
  std::uint16_t nesting_levels = 1;
  std::uint16_t first_nesting_level = 1;
  std::size_t pass = 0;
  std::uint16_t target_nesting_level = 1;
};

struct Stop {
  Preamble preamble{};
  void* profiler = nullptr;
  std::size_t pass = 0;
  std::size_t target_nesting_level = 0;
  std::uint8_t is_complete = 0;
};

struct Decoding {
  Preamble preamble{};
  void* profiler = nullptr;
  std::size_t dropped_ranges = 0;
};

struct RangeCount {
  Preamble preamble{};
  const std::uint8_t* results = nullptr;
  std::size_t results_size = 0;
  std::size_t count = 0;
};

struct Evaluation {
  Preamble preamble{};
  void* host = nullptr;
  const std::uint8_t* results = nullptr;
  std::size_t results_size = 0;
  std::size_t range = 0;
  const char* const* names = nullptr;
  std::size_t count = 0;
  double* values = nullptr;
};

struct ProfilerFunctions {
  Result (*initialize)(Preamble*);
  Result (*get_chip_name)(ChipName*);
  Result (*get_available)(Image*);
  Result (*create_host)(NewHost*);
  Result (*destroy_host)(OfObject*);
  Result (*add_metrics)(NewMetrics*);
  Result (*get_configuration_size)(ImageSize*);
  Result (*get_configuration)(Image*);
  Result (*count_passes)(Passes*);
  Result (*evaluate)(Evaluation*);
  Result (*enable)(NewProfiler*);
  Result (*disable)(OfObject*);
  Result (*get_results_size)(ResultsSize*);
  Result (*clear_results)(Image*);
  Result (*configure)(Configuration*);
  Result (*start)(OfObject*);
  Result (*stop)(Stop*);
  Result (*decode)(Decoding*);
  Result (*count_ranges)(RangeCount*);
  Result (*enable_callback)(std::uint32_t is_enabled, void* subscriber, Domain domain,
                            std::uint32_t function);
};

// Of the driver, which returns 0 for success.
struct DriverFunctions {
  int (*get_device)(int* device);
  int (*is_capturing)(void* stream, int* status);
  int (*create_event)(void** event, unsigned flags);
  int (*record_event)(void* event, void* stream);
  int (*query_event)(void* event);
};

}  // namespace ringside::cupti
