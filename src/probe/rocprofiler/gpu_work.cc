// All comes by callbacks and none by the SDK's buffers, whose content SIGKILL would lose and a
// forked child would deliver again.
//
// Kernels are given by hardware queue. The service that tells HIP's streams is not used: in 1.0 it
// throws, in the job's own call, for a stream that it has not seen created.
#include "probe/rocprofiler/gpu_work.h"

#include "probe/gpu/boot_clock.h"
#include "probe/rocprofiler/agents.h"
#include "probe/rocprofiler/hip_calls.h"
#include "probe/rocprofiler/kernel_names.h"

namespace ringside::rocprofiler {
namespace {

const gpu::ActivitySink* work_sink = nullptr;
gpu::BootClock boot_clock;

void on_code_object(const Event& event) {
  const auto* symbol = event.payload_as<abi::KernelSymbol>();
  if (event.operation == abi::kRegisterKernel && event.phase == abi::Phase::kEnter &&
      symbol != nullptr) {
    remember_kernel(symbol->kernel, symbol->name);
  }
}

// Work is announced on the thread that launches it, and its end on one of the runtime's.
void on_dispatch(const Event& event) {
  if (event.phase == abi::Phase::kEnter) event.kept = graph_being_launched();
  if (event.operation != abi::kCompleteKernel) return;
  const auto* dispatch = event.payload_as<abi::Dispatch>();
  if (dispatch == nullptr || dispatch->begin == 0) return work_sink->count_dropped(1);
  work_sink->add({.kind = gpu::ActivityKind::kKernel,
                  .begin = boot_clock.to_monotonic(dispatch->begin),
                  .end = boot_clock.to_monotonic(dispatch->end),
                  .correlation = event.correlation,
                  .device = bus_id_of(dispatch->agent),
                  .stream = dispatch->queue,
                  .graph = event.kept},
                 name_of_kernel(dispatch->kernel));
}

void on_copy(const Event& event) {
  using enum abi::Direction;
  if (event.phase == abi::Phase::kEnter) event.kept = graph_being_launched();
  if (event.phase != abi::Phase::kExit) return;
  const auto* copy = event.payload_as<abi::Copy>();
  if (copy == nullptr || copy->begin == 0) return work_sink->count_dropped(1);
  // 1.3 calls a copy between two GPUs one from the host, but gives the right agents.
  const bool is_between_gpus = copy->from_agent != copy->to_agent &&
                               bus_id_of(copy->from_agent) != 0 && bus_id_of(copy->to_agent) != 0;
  const auto direction =
      is_between_gpus ? kDeviceToDevice : static_cast<abi::Direction>(event.operation);
  const bool is_from_device = direction == kDeviceToHost || direction == kDeviceToDevice;
  const bool is_to_device = direction == kHostToDevice || direction == kDeviceToDevice;
  work_sink->add({.kind = gpu::ActivityKind::kCopy,
                  .from = is_from_device ? gpu::Memory::kDevice : gpu::Memory::kHost,
                  .to = is_to_device ? gpu::Memory::kDevice : gpu::Memory::kHost,
                  .begin = boot_clock.to_monotonic(copy->begin),
                  .end = boot_clock.to_monotonic(copy->end),
                  .correlation = event.correlation,
                  .device = bus_id_of(is_from_device ? copy->from_agent : copy->to_agent),
                  .graph = event.kept,
                  .bytes = copy->bytes},
                 nullptr);
}

void on_allocation(const Event& event) {
  using enum abi::MemoryChange;
  const auto* memory = event.payload_as<abi::Allocation>();
  if (event.phase != abi::Phase::kExit || memory == nullptr || memory->address == 0) return;
  const auto change = static_cast<abi::MemoryChange>(event.operation);
  gpu::Activity activity{.correlation = event.correlation, .address = memory->address};
  // Another thread can get a freed address at once, so it counts as held for the shortest time.
  if (change == kAllocate || change == kAllocateVirtual) {
    activity.kind = gpu::ActivityKind::kAllocation;
    activity.begin = boot_clock.to_monotonic(memory->end);
    activity.device = bus_id_of(memory->agent);
    activity.to = activity.device != 0 ? gpu::Memory::kDevice : gpu::Memory::kHost;
    activity.bytes = memory->bytes;
  } else if (change == kFree || change == kFreeVirtual) {
    activity.kind = gpu::ActivityKind::kRelease;
    activity.begin = boot_clock.to_monotonic(memory->begin);
  } else {
    return;
  }
  work_sink->add(activity, nullptr);
}

}  // namespace

bool trace_gpu_work(const Sdk& sdk, const gpu::ActivitySink& sink) {
  work_sink = &sink;
  boot_clock.measure();
  take_agents_from(sdk);
  bool has_all = sdk.subscribe(abi::Domain::kCodeObject, on_code_object);
  has_all &= sdk.subscribe(abi::Domain::kDispatch, on_dispatch);
  has_all &= sdk.subscribe(abi::Domain::kCopy, on_copy);
  has_all &= sdk.subscribe(abi::Domain::kAllocation, on_allocation);
  return has_all;
}

}  // namespace ringside::rocprofiler
