#include "probe/rocprofiler/hip_calls.h"

#include <pthread.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>

namespace ringside::rocprofiler {
namespace {

// Calls that surround nearly every other call and do no work, then calls that return no status.
constexpr std::array<std::string_view, 14> kCallsLeftOut = {
    "hipGetDevice",          "hipGetDeviceCount",   "hipGetLastError",   "hipExtGetLastError",
    "hipPeekAtLastError",    "hipSetDevice",        "hipApiName",        "hipCreateChannelDesc",
    "hipGetCmdName",         "hipGetErrorName",     "hipGetErrorString", "hipKernelNameRef",
    "hipKernelNameRefByPtr", "hipGetStreamDeviceId"};

struct HipFunction {
  // Null if the function is not recorded.
  const char* name;
  bool launches_graph;
};

const gpu::ActivitySink* call_sink = nullptr;
// By operation.
std::array<HipFunction, 2048> hip_functions;

[[gnu::tls_model("initial-exec")]] thread_local std::uint64_t launched_graph = 0;
// The SDK's own thread id is still the parent's after a fork.
[[gnu::tls_model("initial-exec")]] thread_local std::int32_t own_thread = 0;

void on_hip_call(const Event& event) {
  const auto index = static_cast<std::size_t>(event.operation);
  if (index >= hip_functions.size() || hip_functions[index].name == nullptr) return;
  const HipFunction& function = hip_functions[index];
  const bool enters = event.phase == abi::Phase::kEnter;
  if (function.launches_graph) {
    const auto* graph = event.payload_as<std::uint64_t>(abi::kArgumentsOffset);
    launched_graph = enters && graph != nullptr ? *graph : 0;
  }
  if (enters) {
    event.kept = monotonic_now();
    return;
  }
  if (own_thread == 0) own_thread = static_cast<std::int32_t>(syscall(SYS_gettid));
  call_sink->add({.thread = own_thread,
                  .begin = static_cast<Nanoseconds>(event.kept),
                  .end = monotonic_now(),
                  .correlation = event.correlation,
                  .result = event.result(abi::kHipResultSize)},
                 function.name);
}

}  // namespace

std::uint64_t graph_being_launched() { return launched_graph; }

bool trace_hip_calls(const Sdk& sdk, const gpu::ActivitySink& sink) {
  call_sink = &sink;
  pthread_atfork(nullptr, nullptr, [] { own_thread = 0; });
  sdk.list_operations(abi::Domain::kHipRuntime, [](int operation, const char* name) {
    const std::string_view text = name;
    if (static_cast<std::size_t>(operation) < hip_functions.size() &&
        std::count(kCallsLeftOut.begin(), kCallsLeftOut.end(), text) == 0) {
      hip_functions[operation] = {name, text.starts_with("hipGraphLaunch")};
    }
  });
  return sdk.subscribe(abi::Domain::kHipRuntime, on_hip_call);
}

}  // namespace ringside::rocprofiler
