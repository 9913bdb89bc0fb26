// Compiles only if the probe's declarations agree with the headers of a real rocprofiler-sdk.
#include <rocprofiler-sdk/registration.h>
#include <rocprofiler-sdk/rocprofiler.h>
#include <rocprofiler-sdk/version.h>

#include <type_traits>

#include "probe/rocprofiler/abi.h"

namespace {

using namespace ringside::rocprofiler::abi;

#define SAME_FIELD(Ours, ours, Theirs, theirs)                      \
  static_assert(offsetof(Ours, ours) == offsetof(Theirs, theirs) && \
                sizeof(std::declval<Ours>().ours) == sizeof(std::declval<Theirs>().theirs))
#define SAME_NUMBER(ours, theirs) static_assert(static_cast<int>(ours) == ROCPROFILER_##theirs)

SAME_NUMBER(Domain::kHipRuntime, CALLBACK_TRACING_HIP_RUNTIME_API);
SAME_NUMBER(Domain::kCodeObject, CALLBACK_TRACING_CODE_OBJECT);
SAME_NUMBER(Domain::kDispatch, CALLBACK_TRACING_KERNEL_DISPATCH);
SAME_NUMBER(Domain::kCopy, CALLBACK_TRACING_MEMORY_COPY);
SAME_NUMBER(Domain::kAllocation, CALLBACK_TRACING_MEMORY_ALLOCATION);
SAME_NUMBER(Phase::kEnter, CALLBACK_PHASE_ENTER);
SAME_NUMBER(Phase::kEnter, CALLBACK_PHASE_LOAD);
SAME_NUMBER(Phase::kExit, CALLBACK_PHASE_EXIT);
SAME_NUMBER(kRegisterKernel, CODE_OBJECT_DEVICE_KERNEL_SYMBOL_REGISTER);
SAME_NUMBER(kCompleteKernel, KERNEL_DISPATCH_COMPLETE);
SAME_NUMBER(Direction::kHostToDevice, MEMORY_COPY_HOST_TO_DEVICE);
SAME_NUMBER(Direction::kDeviceToHost, MEMORY_COPY_DEVICE_TO_HOST);
SAME_NUMBER(Direction::kDeviceToDevice, MEMORY_COPY_DEVICE_TO_DEVICE);
SAME_NUMBER(MemoryChange::kAllocate, MEMORY_ALLOCATION_ALLOCATE);
SAME_NUMBER(MemoryChange::kAllocateVirtual, MEMORY_ALLOCATION_VMEM_ALLOCATE);
SAME_NUMBER(MemoryChange::kFree, MEMORY_ALLOCATION_FREE);
SAME_NUMBER(MemoryChange::kFreeVirtual, MEMORY_ALLOCATION_VMEM_FREE);
SAME_NUMBER(kAgentLayout, AGENT_INFO_VERSION_0);
SAME_NUMBER(kGpuAgent, AGENT_TYPE_GPU);

using Family = std::conditional_t<ROCPROFILER_VERSION_MAJOR == 0, Family0, Family1>;
using TheirRecord = rocprofiler_callback_tracing_record_t;
// It is passed by value.
static_assert(sizeof(Family::Record) == sizeof(TheirRecord));
SAME_FIELD(Family::Record, correlation, TheirRecord, correlation_id.internal);
SAME_FIELD(Family::Record, operation, TheirRecord, operation);
SAME_FIELD(Family::Record, phase, TheirRecord, phase);
SAME_FIELD(Family::Record, payload, TheirRecord, payload);
SAME_FIELD(Family::ClientId, name, rocprofiler_client_id_t, name);

static_assert(sizeof(Tool) == sizeof(rocprofiler_tool_configure_result_t));
SAME_FIELD(Tool, initialize, rocprofiler_tool_configure_result_t, initialize);

SAME_FIELD(Agent, id, rocprofiler_agent_v0_t, id);
SAME_FIELD(Agent, type, rocprofiler_agent_v0_t, type);
SAME_FIELD(Agent, location, rocprofiler_agent_v0_t, location_id);
SAME_FIELD(Agent, domain, rocprofiler_agent_v0_t, domain);

#if ROCPROFILER_VERSION_MAJOR > 0
SAME_NUMBER(kCounterLayout, COUNTER_INFO_VERSION_0);
static_assert(sizeof(CounterInfo) == sizeof(rocprofiler_counter_info_v0_t));
SAME_FIELD(CounterInfo, name, rocprofiler_counter_info_v0_t, name);
using TheirCounted = rocprofiler_dispatch_counting_service_data_t;
SAME_FIELD(CountedDispatch, correlation, TheirCounted, correlation_id.internal);
SAME_FIELD(CountedDispatch, agent, TheirCounted, dispatch_info.agent_id);
SAME_FIELD(CountedDispatch, kernel, TheirCounted, dispatch_info.kernel_id);
static_assert(sizeof(CounterRecord) == sizeof(rocprofiler_counter_record_t));
SAME_FIELD(CounterRecord, instance, rocprofiler_counter_record_t, id);
SAME_FIELD(CounterRecord, value, rocprofiler_counter_record_t, counter_value);
#endif

using TheirSymbol = rocprofiler_callback_tracing_code_object_kernel_symbol_register_data_t;
SAME_FIELD(KernelSymbol, kernel, TheirSymbol, kernel_id);
SAME_FIELD(KernelSymbol, name, TheirSymbol, kernel_name);

using TheirDispatch = rocprofiler_callback_tracing_kernel_dispatch_data_t;
SAME_FIELD(Dispatch, begin, TheirDispatch, start_timestamp);
SAME_FIELD(Dispatch, end, TheirDispatch, end_timestamp);
SAME_FIELD(Dispatch, agent, TheirDispatch, dispatch_info.agent_id);
SAME_FIELD(Dispatch, queue, TheirDispatch, dispatch_info.queue_id);
SAME_FIELD(Dispatch, kernel, TheirDispatch, dispatch_info.kernel_id);

using TheirCopy = rocprofiler_callback_tracing_memory_copy_data_t;
SAME_FIELD(Copy, begin, TheirCopy, start_timestamp);
SAME_FIELD(Copy, end, TheirCopy, end_timestamp);
SAME_FIELD(Copy, to_agent, TheirCopy, dst_agent_id);
SAME_FIELD(Copy, from_agent, TheirCopy, src_agent_id);
SAME_FIELD(Copy, bytes, TheirCopy, bytes);

using TheirAllocation = rocprofiler_callback_tracing_memory_allocation_data_t;
SAME_FIELD(Allocation, begin, TheirAllocation, start_timestamp);
SAME_FIELD(Allocation, end, TheirAllocation, end_timestamp);
SAME_FIELD(Allocation, agent, TheirAllocation, agent_id);
SAME_FIELD(Allocation, address, TheirAllocation, address);
SAME_FIELD(Allocation, bytes, TheirAllocation, allocation_size);

using HipCall = rocprofiler_callback_tracing_hip_api_data_t;
static_assert(offsetof(HipCall, args.hipGraphLaunch.graphExec) == kArgumentsOffset);
static_assert(offsetof(HipCall, retval) + kHipResultSize == sizeof(HipCall));

}  // namespace
