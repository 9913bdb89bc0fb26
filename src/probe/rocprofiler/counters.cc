#include "probe/rocprofiler/counters.h"

#include <pthread.h>

#include <cerrno>

#include "probe/gpu/counters.h"
#include "probe/paths.h"
#include "probe/rocprofiler/agents.h"
#include "probe/rocprofiler/kernel_names.h"

namespace ringside::rocprofiler {
namespace {

// Each GPU has its own ids for the counters.
struct CountedGpu {
  std::uint64_t agent;
  // 0 if nothing is counted.
  std::uint64_t configuration;
  std::array<std::uint64_t, gpu::kMostCounters> ids;
  std::array<const char*, gpu::kMostCounters> names;
  std::size_t count;
};

const Sdk* counting_sdk = nullptr;
const gpu::ActivitySink* counter_sink = nullptr;
gpu::WantedCounters wanted;
pthread_mutex_t gpus_mutex = PTHREAD_MUTEX_INITIALIZER;
std::array<CountedGpu, kMostAgents> counted_gpus;
std::size_t counted_gpu_count = 0;

bool succeeds(int status) {
  if (status == 0) return true;
  const char* reason = counting_sdk->describe(status);
  counter_sink->note(probe::make_path("GPU counters are not recorded: %s", reason).data(), true);
  return false;
}

int take_wanted_counters(std::uint64_t /*agent*/, const std::uint64_t* ids, std::size_t count,
                         CountedGpu* gpu) {
  for (const std::uint64_t id : std::span(ids, count)) {
    abi::CounterInfo info{};
    if (!counting_sdk->call("rocprofiler_query_counter_info", id, abi::kCounterLayout, &info)) {
      continue;
    }
    const auto name = std::ranges::find(wanted.names(), std::string_view(info.name));
    if (name == wanted.names().end() || std::ranges::count(gpu->names, *name) > 0) continue;
    gpu->names[gpu->count] = *name;
    gpu->ids[gpu->count++] = id;
  }
  return 0;
}

void configure(CountedGpu& gpu) {
  if (!succeeds(counting_sdk->status_of("rocprofiler_iterate_agent_supported_counters", gpu.agent,
                                        take_wanted_counters, &gpu))) {
    return;
  }
  for (const char* name : wanted.names()) {
    if (std::ranges::count(gpu.names, name) > 0) continue;
    counter_sink->note(
        probe::make_path("this GPU has no counter %s. `rocprofv3 --list-avail` has the names", name)
            .data(),
        true);
  }
  if (gpu.count > 0) {
    succeeds(counting_sdk->status_of("rocprofiler_create_counter_config", gpu.agent, gpu.ids.data(),
                                     gpu.count, &gpu.configuration));
  }
}

// The SDK knows a GPU's counters only once the runtime has started, so this waits for a kernel.
const CountedGpu* counted_gpu(std::uint64_t agent) {
  pthread_mutex_lock(&gpus_mutex);
  CountedGpu* const end = counted_gpus.data() + counted_gpu_count;
  CountedGpu* gpu = std::ranges::find(counted_gpus.data(), end, agent, &CountedGpu::agent);
  if (gpu == counted_gpus.end()) {
    gpu = nullptr;
  } else if (gpu == end) {
    counted_gpus[counted_gpu_count++].agent = agent;
    configure(*gpu);
  }
  pthread_mutex_unlock(&gpus_mutex);
  return gpu;
}

void on_launch(abi::CountedDispatch dispatch, std::uint64_t* configuration, std::uint64_t* kept,
               void* /*data*/) {
  if (!wanted.includes(name_of_kernel(dispatch.kernel))) return;
  const int jobs_error = errno;
  if (const CountedGpu* gpu = counted_gpu(dispatch.agent)) *configuration = gpu->configuration;
  *kept = monotonic_now();
  errno = jobs_error;
}

// A counter has a record for each unit of the GPU that counts it, and those add up.
void on_counted(abi::CountedDispatch dispatch, const abi::CounterRecord* records, std::size_t count,
                std::uint64_t kept, void* /*data*/) {
  const CountedGpu* gpu = counted_gpu(dispatch.agent);
  for (std::size_t index = 0; gpu != nullptr && index < gpu->count; ++index) {
    std::optional<double> sum;
    for (const abi::CounterRecord& record : std::span(records, count)) {
      std::uint64_t id = 0;
      if (counting_sdk->call("rocprofiler_query_record_counter_id", record.instance, &id) &&
          id == gpu->ids[index]) {
        sum = sum.value_or(0) + record.value;
      }
    }
    if (!sum) continue;
    counter_sink->add_counter(
        {static_cast<Nanoseconds>(kept), dispatch.correlation, bus_id_of(dispatch.agent), *sum},
        name_of_kernel(dispatch.kernel), gpu->names[index]);
  }
}

}  // namespace

void count_kernels(const Sdk& sdk, const gpu::ActivitySink& sink) {
  if (!wanted.read()) return;
  if (sdk.major() == 0) {
    return sink.note("GPU counters are not recorded: they need ROCm 7 or later", true);
  }
  counting_sdk = &sdk;
  counter_sink = &sink;
  succeeds(sdk.status_of("rocprofiler_configure_callback_dispatch_counting_service", sdk.context(),
                         on_launch, nullptr, on_counted, nullptr));
}

}  // namespace ringside::rocprofiler
