// NVIDIA's management library, for H100s on buses 0x12 and 0x22. Each has 18 NVLinks to a switch,
// and one of the second's is down. From step 1 the first is busy and throttled, and in step 2 its
// counters are reset. STANDIN_NVML can be "old", make it "hang" or "crash" from step 1, or leave
// it "mute" from the start. With "xid", the second falls off the bus in step 1. The file that
// STANDIN_USERS names has the pid that computes on each.
#include <unistd.h>

#include <array>
#include <climits>
#include <cstdint>
#include <cstring>
#include <fstream>
#include <string_view>

#include "device_step.h"

namespace {

struct FieldValue {
  unsigned id;
  unsigned scope;
  long long timestamp;
  long long latency;
  int type;
  int status;
  unsigned long long value;
};

struct EventSet {
  int left = 0;
};

constexpr unsigned kXidEvent = 8;
constexpr int kNotSupported = 3;
constexpr int kNoPermission = 4;
constexpr int kNotFound = 6;
constexpr int kTimeout = 10;
constexpr int kVersionMismatch = 25;
constexpr unsigned kMemoryTemperature = 82;
constexpr unsigned kNvlinkSent = 138;
constexpr unsigned kNvlinkReceived = 139;
constexpr unsigned kNvlinkState = 165;
constexpr unsigned long long kGibibyte = 1ULL << 30;

bool acts(std::string_view way) {
  const char* chosen = std::getenv("STANDIN_NVML");
  return chosen != nullptr && chosen == way;
}

bool is_busy(std::uintptr_t device) { return device == 1 && device_step() > 0; }

int answer(unsigned* place, unsigned value) {
  *place = value;
  return 0;
}

}  // namespace

// NOLINTBEGIN(readability-identifier-naming)
extern "C" {

int nvmlInit_v2() {
  while (acts("mute")) pause();
  return 0;
}

int nvmlShutdown() { return 0; }

int nvmlDeviceGetHandleByPciBusId(const char* bus_id, std::uintptr_t* device) {
  *device = bus_id == std::string_view("0000:12:00.0")   ? 1
            : bus_id == std::string_view("0000:22:00.0") ? 2
                                                         : 0;
  return *device == 0 ? kNotFound : 0;
}

int nvmlDeviceGetIndex(std::uintptr_t device, unsigned* index) {
  *index = device - 1;
  return 0;
}

int nvmlDeviceGetCudaComputeCapability(std::uintptr_t /*device*/, int* major, int* minor) {
  *major = 9;
  *minor = 0;
  return 0;
}

int nvmlDeviceGetFieldValues(std::uintptr_t device, int /*count*/, FieldValue* field) {
  constexpr int kUnsigned = 1;
  constexpr int kUnsigned64 = 3;
  field->status = 0;
  field->type = kUnsigned;
  if (field->id == kNvlinkState) {
    field->value = device == 2 && field->scope == 5 ? 0 : 1;
  } else if (field->id == kMemoryTemperature) {
    // The rest of the union is not defined.
    field->value = 0xdead'0000'0000 + (device == 1 ? 44 : 0);
  } else if ((field->id == kNvlinkSent || field->id == kNvlinkReceived) &&
             field->scope == UINT_MAX) {
    constexpr std::array<unsigned long long, 4> kKibibytes = {1000, 1000 + (5ULL << 30), 0,
                                                              1 << 20};
    field->type = kUnsigned64;
    field->value = kKibibytes[device == 1 ? device_step() : 0] * (field->id == kNvlinkSent ? 1 : 2);
  } else {
    field->status = kNotSupported;
  }
  return 0;
}

// A third belongs to another job.
int nvmlDeviceGetCount_v2(unsigned* count) { return answer(count, 3); }

int nvmlDeviceGetHandleByIndex_v2(unsigned index, std::uintptr_t* device) {
  *device = index + 1;
  return index < 2 ? 0 : kNoPermission;
}

int nvmlDeviceGetPciInfo_v3(std::uintptr_t device, unsigned* info) {
  std::memset(info, 0, 68);
  return answer(info + 5, device * 0x10 + 2);
}

int nvmlDeviceGetUtilizationRates(std::uintptr_t device, unsigned* rates) {
  while (acts("hang") && device_step() > 0) pause();
  if (acts("crash") && device_step() > 0) std::abort();
  rates[1] = is_busy(device) ? 35 : 0;
  return answer(rates, is_busy(device) ? 90 : 0);
}

int nvmlEventSetCreate(EventSet** set) {
  *set = new EventSet;
  return 0;
}

int nvmlDeviceRegisterEvents(std::uintptr_t device, unsigned long long types, EventSet* set) {
  if (acts("xid") && device == 2 && (types & kXidEvent) != 0) set->left = 2;
  return 0;
}

// The first event is of a process that was cleaned up, which is harmless.
int nvmlEventSetWait_v2(EventSet* set, unsigned long long* event, unsigned /*milliseconds*/) {
  if (set->left == 0 || device_step() == 0) return kTimeout;
  event[1] = kXidEvent;
  event[2] = set->left-- == 2 ? 45 : 79;
  return 0;
}

int nvmlDeviceGetComputeRunningProcesses_v3(std::uintptr_t device, unsigned* count, int* process) {
  const char* path = std::getenv("STANDIN_USERS");
  if (path == nullptr) return answer(count, 0);
  std::ifstream pids(path);
  while (device-- > 0) pids >> *process;
  return answer(count, 1);
}

int nvmlDeviceGetMemoryInfo_v2(std::uintptr_t device, unsigned long long* memory) {
  if (acts("old")) return kNotSupported;
  if (static_cast<unsigned>(memory[0]) != 0x0200'0028) return kVersionMismatch;
  memory[1] = 80 * kGibibyte;
  memory[2] = kGibibyte;
  memory[4] = is_busy(device) ? 60 * kGibibyte : 0;
  memory[3] = memory[1] - memory[2] - memory[4];
  return 0;
}

int nvmlDeviceGetMemoryInfo(std::uintptr_t device, unsigned long long* memory) {
  memory[0] = 80 * kGibibyte;
  memory[2] = (is_busy(device) ? 61 : 1) * kGibibyte;
  memory[1] = memory[0] - memory[2];
  return 0;
}

int nvmlDeviceGetPowerUsage(std::uintptr_t device, unsigned* milliwatts) {
  return answer(milliwatts, is_busy(device) ? 650'500 : 70'000);
}

int nvmlDeviceGetEnforcedPowerLimit(std::uintptr_t /*device*/, unsigned* milliwatts) {
  return answer(milliwatts, 700'000);
}

int nvmlDeviceGetTemperature(std::uintptr_t device, int sensor, unsigned* degrees) {
  return sensor == 0 ? answer(degrees, is_busy(device) ? 77 + device_step() : 30) : kNotSupported;
}

int nvmlDeviceGetClockInfo(std::uintptr_t /*device*/, int type, unsigned* megahertz) {
  return answer(megahertz, std::array{1755, 1980, 2619, 1545}[type]);
}

int nvmlDeviceGetCurrentClocksThrottleReasons(std::uintptr_t device, unsigned long long* reasons) {
  constexpr unsigned kIdle = 1;
  constexpr unsigned kPowerCap = 4;
  *reasons = is_busy(device) ? kPowerCap : kIdle;
  return 0;
}

int nvmlDeviceGetCurrentClocksEventReasons(std::uintptr_t device, unsigned long long* reasons) {
  return acts("old") ? kNotSupported : nvmlDeviceGetCurrentClocksThrottleReasons(device, reasons);
}

int nvmlDeviceGetPcieThroughput(std::uintptr_t /*device*/, int counter, unsigned* kilobytes) {
  return answer(kilobytes, counter == 0 ? 100 : 300);
}

int nvmlDeviceGetNvLinkRemotePciInfo(std::uintptr_t /*device*/, unsigned /*link*/, char* info) {
  std::memcpy(info, "FFFFFFF:FF:FF.0", 16);
  return 0;
}
}
// NOLINTEND(readability-identifier-naming)
