// AMD SMI of one FAMILY, for an MI300 in two partitions on bus 0xc3 and an MI210 at 0001:05. The
// first is busy from step 1. STANDIN_SMI_VERSION can give other first numbers of its version.
#include <array>
#include <cstdint>
#include <cstring>

#include "device_step.h"

namespace {

constexpr int kSmiNotSupported = 2;
constexpr int kSmiNotInitialised = 32;
constexpr std::uintptr_t kMi300 = 1;
constexpr std::uintptr_t kMi300Partition = 2;
constexpr std::uintptr_t kMi210 = 3;

bool is_initialised = false;

struct PowerInfo {
#if FAMILY > 24
  std::uint64_t socket_power;
#endif
  std::uint32_t current_socket_power;
  std::uint32_t average_socket_power;
  std::array<char, FAMILY == 24 ? 60 : FAMILY == 25 ? 24 : 176> rest;
};

struct LinkMetrics {
  std::uint32_t count;
  struct {
    std::uint64_t address;
    std::uint32_t bit_rate;
    std::uint32_t max_bandwidth;
    int type;
    std::uint64_t read;
    std::uint64_t written;
    std::array<std::uint64_t, 2> reserved;
  } links[64];
  std::array<std::uint64_t, 7> reserved;
};
static_assert(sizeof(LinkMetrics) == 3648);

bool works(std::uintptr_t gpu) { return gpu == kMi300 && device_step() > 0; }

}  // namespace

extern "C" {

int amdsmi_init(std::uint64_t flags) {
  is_initialised = flags == 2;
  return 0;
}

int amdsmi_get_lib_version(std::uint32_t* version) {
  if (!is_initialised) return kSmiNotInitialised;
  version[0] = FAMILY;
  version[1] = FAMILY == 26 ? 0 : 5;
  if (char* other = std::getenv("STANDIN_SMI_VERSION")) {
    version[0] = std::strtoul(other, &other, 10);
    version[1] = std::strtoul(other, nullptr, 10);
  }
  return 0;
}

int amdsmi_get_socket_handles(std::uint32_t* count, std::uintptr_t* sockets) {
  *count = 2;
  if (sockets != nullptr) sockets[0] = kMi300, sockets[1] = kMi210;
  return 0;
}

int amdsmi_get_processor_handles(std::uintptr_t socket, std::uint32_t* count,
                                 std::uintptr_t* processors) {
  *count = socket == kMi300 ? 2 : 1;
  for (std::uint32_t index = 0; processors != nullptr && index < *count; ++index) {
    processors[index] = socket + index;
  }
  return 0;
}

int amdsmi_get_processor_type(std::uintptr_t /*processor*/, int* type) {
  *type = 1;
  return 0;
}

int amdsmi_get_gpu_device_bdf(std::uintptr_t gpu, std::uint64_t* address) {
  *address = gpu == kMi210 ? 0x1'0500 : gpu == kMi300Partition ? 0xc301 : 0xc300;
  return 0;
}

int amdsmi_get_gpu_activity(std::uintptr_t gpu, std::uint32_t* usage) {
  std::memset(usage, 0, 64);
  usage[0] = works(gpu) ? 97 : 0;
  usage[1] = gpu == kMi210 ? 0xffff : 12;
  return 0;
}

int amdsmi_get_gpu_memory_usage(std::uintptr_t gpu, int type, std::uint64_t* bytes) {
  *bytes = works(gpu) ? 150ULL << 30 : 1 << 20;
  return type == 0 ? 0 : kSmiNotSupported;
}

int amdsmi_get_gpu_memory_total(std::uintptr_t /*gpu*/, int type, std::uint64_t* bytes) {
  *bytes = 192ULL << 30;
  return type == 0 ? 0 : kSmiNotSupported;
}

int amdsmi_get_power_info(std::uintptr_t gpu, PowerInfo* power) {
  constexpr std::uint32_t kNotTold = FAMILY == 24 ? 0xffff : 0xffff'ffff;
  std::memset(power, 0x55, sizeof *power);
  power->current_socket_power = gpu == kMi210 ? kNotTold : works(gpu) ? 710 : 130;
  power->average_socket_power = gpu == kMi210 ? 41 : kNotTold;
  return 0;
}

int amdsmi_get_power_cap_info(std::uintptr_t /*gpu*/, std::uint32_t /*sensor*/,
                              std::uint64_t* microwatts) {
  std::memset(microwatts, 0, 64);
  microwatts[0] = 750'000'000;
  return 0;
}

int amdsmi_get_temp_metric(std::uintptr_t gpu, int sensor, int metric, std::int64_t* degrees) {
  *degrees = std::array{39, 81, 62}[sensor];
  return metric != 0 || sensor == (gpu == kMi210 ? 1 : 0) ? kSmiNotSupported : 0;
}

int amdsmi_get_clock_info(std::uintptr_t /*gpu*/, int type, std::uint32_t* megahertz) {
  std::memset(megahertz, 0, 32);
  megahertz[0] = type == 0 ? 2100 : type == 4 ? 1300 : 1;
  return 0;
}

int amdsmi_get_link_metrics(std::uintptr_t gpu, LinkMetrics* metrics) {
  metrics->count = 8;
  for (int index = 0; index < 8; ++index) {
    const bool exists = gpu != kMi210 && index > 0;
    metrics->links[index].read = exists ? 50 + (works(gpu) ? 1000 : 0) : UINT64_MAX;
    metrics->links[index].written = exists ? 60 + (works(gpu) ? 3000 : 0) : UINT64_MAX;
  }
  return 0;
}
}
