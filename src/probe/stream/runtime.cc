#include "probe/stream/runtime.h"

namespace ringside::probe::stream {

void Runtime::load(const Module& library) {
  bool has_all = true;
  const auto find = [&]<class Function>(Function*& function, const char* cudas, const char* hips) {
    const char* name = is_hip ? hips : cudas;
    if (name == nullptr) return;
    function = library.find<Function>(name);
    has_all = has_all && function != nullptr;
  };
  find(create_event, "cuEventCreate", "hipEventCreateWithFlags");
  find(record_event, "cuEventRecord", "hipEventRecord");
  find(query_event, "cuEventQuery", "hipEventQuery");
  find(elapsed_milliseconds, "cuEventElapsedTime", "hipEventElapsedTime");
  find(exchange_capture_mode, "cuThreadExchangeStreamCaptureMode",
       "hipThreadExchangeStreamCaptureMode");
  find(get_capture, "cuStreamGetCaptureInfo_v2", "hipStreamGetCaptureInfo_v2");
  find(get_nodes, "cuGraphGetNodes", nullptr);
  find(get_node_type, "cuGraphNodeGetType", nullptr);
  find(get_node_event, "cuGraphEventRecordNodeGetEvent", nullptr);
  find(get_child, "cuGraphChildGraphNodeGetGraph", nullptr);
  find(get_dependents, "cuGraphNodeGetDependentNodes", nullptr);
  find(add_event_node, "cuGraphAddEventRecordNode", nullptr);
  find(add_edges, "cuGraphAddDependencies", nullptr);
  find(remove_edges, "cuGraphRemoveDependencies", nullptr);
  find(set_node_event, "cuGraphExecEventRecordNodeSetEvent", nullptr);
  find(destroy_graph, "cuGraphDestroy", "hipGraphDestroy");
  find(get_context, "cuCtxGetCurrent", nullptr);
  find(make_current, "cuCtxSetCurrent", nullptr);
  find(get_device_of_context, "cuCtxGetDevice", nullptr);
  find(get_primary_state, "cuDevicePrimaryCtxGetState", nullptr);
  find(retain_primary_context, "cuDevicePrimaryCtxRetain", nullptr);
  find(release_primary_context, "cuDevicePrimaryCtxRelease_v2", nullptr);
  find(get_device, nullptr, "hipGetDevice");
  find(set_device, nullptr, "hipSetDevice");
  is_usable = has_all;
  find(get_function_name, "cuFuncGetName", nullptr);
  find(get_kernel_name, "cuKernelGetName", nullptr);
}

// A launch takes either a CUfunction or a CUkernel.
const char* Runtime::name_of_kernel(const void* function) const {
  for (auto* get : {get_function_name, get_kernel_name}) {
    if (const char* name = nullptr; get != nullptr && get(&name, function) == 0) return name;
  }
  return nullptr;
}

CaptureId Runtime::capture_of(Stream stream) const {
  int status = 0;
  CaptureId id = 0;
  const int result = get_capture(stream, &status, &id, nullptr, nullptr, nullptr);
  return result == 0 && status != 0 ? id + 1 : 0;
}

void Runtime::note_destroyed(Stream stream) {
  const std::uint64_t count = shared::claim(streams_destroyed);
  shared::store(last_streams_destroyed[count % last_streams_destroyed.size()], stream);
}

bool Runtime::may_have_destroyed(Stream stream, std::uint64_t since) const {
  const std::size_t size = last_streams_destroyed.size();
  for (std::uint64_t count = shared::load(streams_destroyed); count > since; --count) {
    if (count - since > size || shared::load(last_streams_destroyed[count % size]) == stream) {
      return true;
    }
  }
  return false;
}

Context Runtime::context_of(int device) const {
  if (is_hip) return reinterpret_cast<Context>(static_cast<std::uintptr_t>(device) + 1);
  if (int current = -1; get_device_of_context(&current) == 0 && current == device) {
    return current_context();
  }
  return primary_context_of(device);
}

bool Runtime::is_primary_context_active(int device) const {
  unsigned flags = 0;
  int is_active = 0;
  return get_primary_state(device, &flags, &is_active) == 0 && is_active != 0;
}

Context Runtime::primary_context_of(int device) const {
  if (!is_primary_context_active(device)) return nullptr;
  // The context exists already, so this only counts a reference up and down.
  Context primary = nullptr;
  if (retain_primary_context(&primary, device) == 0) release_primary_context(device);
  return primary;
}

Context Runtime::current_context() const {
  Context context = nullptr;
  if (!is_hip) {
    get_context(&context);
  } else if (int device = 0; get_device(&device) == 0) {
    context = context_of(device);
  }
  return context;
}

void Runtime::set_context(Context context) const {
  if (!is_hip) {
    make_current(context);
  } else if (context != nullptr) {
    set_device(static_cast<int>(reinterpret_cast<std::uintptr_t>(context) - 1));
  }
}

}  // namespace ringside::probe::stream
