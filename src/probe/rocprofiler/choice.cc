#include "probe/rocprofiler/choice.h"

#include <strings.h>

#include "abi/probe_settings.h"
#include "base/rocm.h"
#include "probe/rocprofiler/other_profilers.h"
#include "probe/rocprofiler/tool.h"
#include "probe/roctracer/session.h"

namespace ringside::rocprofiler {
namespace {

// Parses a boolean as ROCm does for its own variables.
bool is_switched_on(const char* name, bool by_default) {
  const std::string_view value = variable(name);
  if (value.empty()) return by_default;
  for (const char* word : {"0", "off", "false", "no", "n", "f"}) {
    if (strcasecmp(value.data(), word) == 0) return false;
  }
  return true;
}

// Then the job has nothing to lose if we start it. PyTorch links the SDK, which therefore finds
// torch.profiler's entry and starts that as a second tool.
bool sdk_starts_anyway(TorchTracer torch) {
  return torch == TorchTracer::kSdk ||
         is_switched_on(kForceLoadVariable, !variable(kSdkPathVariable).empty());
}

}  // namespace

bool is_time_to_choose(Runtimes registered) {
  const TorchTracer torch = find_torch_tracer();
  if (torch == TorchTracer::kRoctracer) return registered.hip && registered.hsa;
  return registered.hip || registered.hsa || sdk_starts_anyway(torch) || global_tool() != nullptr;
}

void choose_tracer(const char* register_path) {
  if (!ProbeSettings::parse(variable(kHostProbeSettingsVariable).data()).traces_gpu()) return;
  const gpu::ActivitySink* sink = gpu::find_activity_sink();
  if (sink == nullptr) return;
  if (!is_switched_on("ROCPROFILER_REGISTER_ENABLED", true)) {
    return sink->note("GPU activity is not recorded: ROCPROFILER_REGISTER_ENABLED is off", true);
  }
  if (const char* name = variable_naming_profiler()) return leave_to_job(name, *sink);
  const TorchTracer torch = find_torch_tracer();
  if (const auto library = loaded_library(kRoctracerFile);
      library && torch == TorchTracer::kRoctracer) {
    if (!variable(kGpuCountersVariable).empty()) {
      sink->note("GPU counters are not recorded: on AMD they need PyTorch 2.12 or later", true);
    }
    return roctracer::begin_session(*library, *sink);
  }
  if (const char* file = dormant_profiler(); file != nullptr && !sdk_starts_anyway(torch)) {
    return leave_to_job(file, *sink);
  }
  become_tool(register_path, *sink);
}

}  // namespace ringside::rocprofiler
