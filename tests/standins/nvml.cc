// NVIDIA's management library, for H100s on buses 0x12 and 0x22. Each has 18 NVLinks to a switch,
// and one of the second's is down.
#include <cstdint>
#include <cstring>
#include <string_view>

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

constexpr int kNotSupported = 3;
constexpr int kNotFound = 6;
constexpr unsigned kNvlinkState = 165;

}  // namespace

// NOLINTBEGIN(readability-identifier-naming)
extern "C" {

int nvmlInit_v2() { return 0; }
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
  field->status = field->id == kNvlinkState ? 0 : kNotSupported;
  field->value = device == 2 && field->scope == 5 ? 0 : 1;
  return 0;
}

int nvmlDeviceGetNvLinkRemotePciInfo(std::uintptr_t /*device*/, unsigned /*link*/, char* info) {
  std::memcpy(info, "FFFFFFF:FF:FF.0", 16);
  return 0;
}
}
// NOLINTEND(readability-identifier-naming)
