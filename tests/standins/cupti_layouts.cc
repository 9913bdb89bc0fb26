// Compiles only if our declarations agree with the CUPTI headers on the include path.
#include <cupti.h>

#include "probe/cupti/profiler_abi.h"

namespace ours = ringside::cupti;

#define SAME_FIELD(Ours, field, Theirs, their_field)                            \
  static_assert(offsetof(ours::Ours, field) == offsetof(Theirs, their_field) && \
                sizeof(ours::Ours::field) == sizeof(Theirs::their_field))
#define SAME_WORK(Ours, Theirs)                         \
  SAME_FIELD(Ours, start, Theirs, start);               \
  SAME_FIELD(Ours, end, Theirs, end);                   \
  SAME_FIELD(Ours, device, Theirs, deviceId);           \
  SAME_FIELD(Ours, stream, Theirs, streamId);           \
  SAME_FIELD(Ours, correlation, Theirs, correlationId); \
  SAME_FIELD(Ours, graph, Theirs, graphId)
#define SAME_COPY(Ours, Theirs)            \
  SAME_WORK(Ours, Theirs);                 \
  SAME_FIELD(Ours, from, Theirs, srcKind); \
  SAME_FIELD(Ours, to, Theirs, dstKind);   \
  SAME_FIELD(Ours, bytes, Theirs, bytes)
#define SAME_NUMBER(own, theirs) static_assert(static_cast<int>(ours::own) == (theirs))

// The test defines these types as the newest revisions that the headers have.
SAME_WORK(KernelRecord, NEWEST_Kernel);
SAME_FIELD(KernelRecord, name, NEWEST_Kernel, name);
SAME_COPY(CopyRecord, NEWEST_Memcpy);
SAME_COPY(PeerCopyRecord, NEWEST_MemcpyPtoP);
SAME_WORK(FillRecord, NEWEST_Memset);
SAME_FIELD(FillRecord, bytes, NEWEST_Memset, bytes);
SAME_FIELD(FillRecord, to, NEWEST_Memset, memoryKind);
SAME_FIELD(MemoryRecord, operation, NEWEST_Memory, memoryOperationType);
SAME_FIELD(MemoryRecord, memory, NEWEST_Memory, memoryKind);
SAME_FIELD(MemoryRecord, correlation, NEWEST_Memory, correlationId);
SAME_FIELD(MemoryRecord, address, NEWEST_Memory, address);
SAME_FIELD(MemoryRecord, bytes, NEWEST_Memory, bytes);
SAME_FIELD(MemoryRecord, time, NEWEST_Memory, timestamp);
SAME_FIELD(MemoryRecord, device, NEWEST_Memory, deviceId);
SAME_FIELD(CallRecord, function, CUpti_ActivityAPI, cbid);
SAME_FIELD(CallRecord, start, CUpti_ActivityAPI, start);
SAME_FIELD(CallRecord, end, CUpti_ActivityAPI, end);
SAME_FIELD(CallRecord, thread, CUpti_ActivityAPI, threadId);
SAME_FIELD(CallRecord, correlation, CUpti_ActivityAPI, correlationId);
SAME_FIELD(CallRecord, result, CUpti_ActivityAPI, returnValue);

SAME_NUMBER(kSuccess, CUPTI_SUCCESS);
SAME_NUMBER(kNotInitialized, CUPTI_ERROR_NOT_INITIALIZED);
SAME_NUMBER(kInvalidRecord, CUPTI_ERROR_INVALID_KIND);
SAME_NUMBER(kHasAnotherSubscriber, CUPTI_ERROR_MULTIPLE_SUBSCRIBERS_NOT_SUPPORTED);
SAME_NUMBER(kForcedFlush, CUPTI_ACTIVITY_FLAG_FLUSH_FORCED);
SAME_NUMBER(kSystemThreadIds, CUPTI_ACTIVITY_THREAD_ID_TYPE_SYSTEM);
SAME_NUMBER(Domain::kDriver, CUPTI_CB_DOMAIN_DRIVER_API);
SAME_NUMBER(Domain::kRuntime, CUPTI_CB_DOMAIN_RUNTIME_API);
SAME_NUMBER(RecordKind::kCopy, CUPTI_ACTIVITY_KIND_MEMCPY);
SAME_NUMBER(RecordKind::kFill, CUPTI_ACTIVITY_KIND_MEMSET);
SAME_NUMBER(RecordKind::kDriverCall, CUPTI_ACTIVITY_KIND_DRIVER);
SAME_NUMBER(RecordKind::kRuntimeCall, CUPTI_ACTIVITY_KIND_RUNTIME);
SAME_NUMBER(RecordKind::kKernel, CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL);
SAME_NUMBER(RecordKind::kPeerCopy, CUPTI_ACTIVITY_KIND_MEMCPY2);
SAME_NUMBER(RecordKind::kMemory, CUPTI_ACTIVITY_KIND_MEMORY2);
SAME_NUMBER(kPageable, CUPTI_ACTIVITY_MEMORY_KIND_PAGEABLE);
SAME_NUMBER(kPinned, CUPTI_ACTIVITY_MEMORY_KIND_PINNED);
SAME_NUMBER(kDevice, CUPTI_ACTIVITY_MEMORY_KIND_DEVICE);
SAME_NUMBER(kArray, CUPTI_ACTIVITY_MEMORY_KIND_ARRAY);
SAME_NUMBER(kManaged, CUPTI_ACTIVITY_MEMORY_KIND_MANAGED);
SAME_NUMBER(kDeviceStatic, CUPTI_ACTIVITY_MEMORY_KIND_DEVICE_STATIC);
SAME_NUMBER(kManagedStatic, CUPTI_ACTIVITY_MEMORY_KIND_MANAGED_STATIC);
SAME_NUMBER(MemoryOperation::kAllocation, CUPTI_ACTIVITY_MEMORY_OPERATION_TYPE_ALLOCATION);
SAME_NUMBER(MemoryOperation::kRelease, CUPTI_ACTIVITY_MEMORY_OPERATION_TYPE_RELEASE);

SAME_FIELD(CallDetails, is_exit, CUpti_CallbackData, callbackSite);
SAME_FIELD(CallDetails, function, CUpti_CallbackData, functionName);
SAME_FIELD(CallDetails, arguments, CUpti_CallbackData, functionParams);
SAME_FIELD(CallDetails, result, CUpti_CallbackData, functionReturnValue);
SAME_FIELD(CallDetails, kernel, CUpti_CallbackData, symbolName);
SAME_FIELD(CallDetails, context, CUpti_CallbackData, context);
SAME_FIELD(CallDetails, kept, CUpti_CallbackData, correlationData);
SAME_FIELD(CallDetails, correlation, CUpti_CallbackData, correlationId);
SAME_FIELD(ResourceDetails, context, CUpti_ResourceData, context);
SAME_NUMBER(Domain::kResource, CUPTI_CB_DOMAIN_RESOURCE);
SAME_NUMBER(kContextEnds, CUPTI_CBID_RESOURCE_CONTEXT_DESTROY_STARTING);
SAME_NUMBER(kStreamOfKernelLaunch, offsetof(cuLaunchKernel_params, hStream));
SAME_NUMBER(kStreamOfKernelLaunch, offsetof(cuLaunchCooperativeKernel_params, hStream));
SAME_NUMBER(kStreamOfGraphLaunch, offsetof(cuGraphLaunch_params, hStream));
SAME_NUMBER(kStreamOfLaunchConfig, offsetof(CUlaunchConfig, hStream));

#if __has_include(<cupti_range_profiler.h>)
#include <cupti_profiler_host.h>
#include <cupti_range_profiler.h>
#include <cupti_target.h>

SAME_NUMBER(kNotPermitted, CUPTI_ERROR_INSUFFICIENT_PRIVILEGES);
SAME_NUMBER(kNotPermittedInVirtualMachine, CUPTI_ERROR_VIRTUALIZED_DEVICE_INSUFFICIENT_PRIVILEGES);
SAME_NUMBER(kRangePerKernel, CUPTI_AutoRange);
SAME_NUMBER(kNoReplayByCupti, CUPTI_UserReplay);
// A last field is in its place only if those before it have their sizes.
SAME_FIELD(Preamble, reserved, CUpti_Profiler_Initialize_Params, pPriv);
SAME_FIELD(ChipName, name, CUpti_Device_GetChipName_Params, pChipName);
SAME_FIELD(NewHost, host, CUpti_Profiler_Host_Initialize_Params, pHostObject);
SAME_FIELD(OfObject, object, CUpti_Profiler_Host_Deinitialize_Params, pHostObject);
SAME_FIELD(NewMetrics, count, CUpti_Profiler_Host_ConfigAddMetrics_Params, numMetrics);
SAME_FIELD(ImageSize, size, CUpti_Profiler_Host_GetConfigImageSize_Params, configImageSize);
SAME_FIELD(Image, bytes, CUpti_Profiler_Host_GetConfigImage_Params, pConfigImage);
SAME_FIELD(Passes, count, CUpti_Profiler_Host_GetNumOfPasses_Params, numOfPasses);
SAME_FIELD(Evaluation, values, CUpti_Profiler_Host_EvaluateToGpuValues_Params, pMetricValues);
SAME_FIELD(NewProfiler, profiler, CUpti_RangeProfiler_Enable_Params, pRangeProfilerObject);
SAME_FIELD(OfObject, object, CUpti_RangeProfiler_Disable_Params, pRangeProfilerObject);
SAME_FIELD(OfObject, object, CUpti_RangeProfiler_Start_Params, pRangeProfilerObject);
SAME_FIELD(ResultsSize, size, CUpti_RangeProfiler_GetCounterDataSize_Params, counterDataSize);
SAME_FIELD(Image, bytes, CUpti_RangeProfiler_CounterDataImage_Initialize_Params, pCounterData);
SAME_FIELD(Configuration, target_nesting_level, CUpti_RangeProfiler_SetConfig_Params,
           targetNestingLevel);
SAME_FIELD(Stop, is_complete, CUpti_RangeProfiler_Stop_Params, isAllPassSubmitted);
SAME_FIELD(Decoding, dropped_ranges, CUpti_RangeProfiler_DecodeData_Params, numOfRangeDropped);
SAME_FIELD(RangeCount, count, CUpti_RangeProfiler_GetCounterDataInfo_Params, numTotalRanges);
SAME_FIELD(Image, bytes, CUpti_Profiler_GetCounterAvailability_Params, pCounterAvailabilityImage);
#endif
