// CUPTI's range profiler, on a GPU that has the counters whose names end in ".sum", and counts two
// in a pass; "all.sum" is made of three. Each reads as the number of launches counted so far.
// STANDIN_CUPTI_FORBIDS makes the driver refuse.
#include <algorithm>
#include <cstdlib>
#include <span>
#include <string_view>

#include "probe/cupti/profiler_abi.h"

using namespace ringside::cupti;

extern Callback standin_callback;

namespace {

std::size_t metrics = 0;
int starts = 0;

}  // namespace

// NOLINTBEGIN(readability-identifier-naming)
extern "C" {

void standin_call_driver(const char* function, const char* kernel, std::uint32_t correlation) {
  const std::array<void*, 8> arguments{};
  const int result = 0;
  std::uint64_t kept = 0;
  for (const std::uint32_t is_exit : {0, 1}) {
    const CallDetails call{is_exit, function, &arguments, &result,    kernel,
                           &starts, 1,        &kept,      correlation};
    if (standin_callback != nullptr) standin_callback(nullptr, Domain::kDriver, 0, &call);
  }
}

Result cuptiProfilerGetCounterAvailability(Image* image) {
  image->size = 1;
  return std::getenv("STANDIN_CUPTI_FORBIDS") != nullptr ? kNotPermitted : kSuccess;
}

Result cuptiProfilerHostConfigAddMetrics(NewMetrics* added) {
  metrics = 0;
  for (const std::string_view name : std::span(added->names, added->count)) {
    if (!name.ends_with(".sum")) return 17;
    metrics += name.starts_with("all") ? 3 : 1;
  }
  return kSuccess;
}

Result cuptiProfilerHostGetNumOfPasses(Passes* passes) {
  passes->count = (metrics + 1) / 2;
  return kSuccess;
}

Result cuptiRangeProfilerStart() {
  ++starts;
  return kSuccess;
}

Result cuptiRangeProfilerGetCounterDataInfo(RangeCount* ranges) {
  ranges->count = 1;
  return kSuccess;
}

Result cuptiProfilerHostEvaluateToGpuValues(Evaluation* evaluation) {
  std::fill_n(evaluation->values, evaluation->count, starts);
  return kSuccess;
}

Result cuptiEnableCallback() { return kSuccess; }
Result cuptiProfilerInitialize() { return kSuccess; }
Result cuptiDeviceGetChipName() { return kSuccess; }
Result cuptiProfilerHostInitialize() { return kSuccess; }
Result cuptiProfilerHostDeinitialize() { return kSuccess; }
Result cuptiProfilerHostGetConfigImageSize() { return kSuccess; }
Result cuptiProfilerHostGetConfigImage() { return kSuccess; }
Result cuptiRangeProfilerEnable() { return kSuccess; }
Result cuptiRangeProfilerDisable() { return kSuccess; }
Result cuptiRangeProfilerGetCounterDataSize() { return kSuccess; }
Result cuptiRangeProfilerCounterDataImageInitialize() { return kSuccess; }
Result cuptiRangeProfilerSetConfig() { return kSuccess; }
Result cuptiRangeProfilerStop() { return kSuccess; }
Result cuptiRangeProfilerDecodeData() { return kSuccess; }
}
// NOLINTEND(readability-identifier-naming)
