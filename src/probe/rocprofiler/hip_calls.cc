#include "probe/rocprofiler/hip_calls.h"

#include <algorithm>

#include "probe/gpu/hip_calls.h"

namespace ringside::rocprofiler {
namespace {

struct HipFunction {
  // Null if the function is not recorded.
  const char* name;
  bool launches_graph;
};

const gpu::ActivitySink* call_sink = nullptr;
// By operation.
std::array<HipFunction, 2048> hip_functions;

[[gnu::tls_model("initial-exec")]] thread_local std::uint64_t launched_graph = 0;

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
  call_sink->add({.thread = gpu::CallingThread::id(),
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
  gpu::CallingThread::watch_forks();
  sdk.list_operations(abi::Domain::kHipRuntime, [](int operation, const char* name) {
    const std::string_view text = name;
    if (static_cast<std::size_t>(operation) < hip_functions.size() &&
        std::ranges::count(gpu::kHipCallsLeftOut, text) == 0) {
      hip_functions[operation] = {name, gpu::launches_hip_graph(text)};
    }
  });
  return sdk.subscribe(abi::Domain::kHipRuntime, on_hip_call);
}

}  // namespace ringside::rocprofiler
