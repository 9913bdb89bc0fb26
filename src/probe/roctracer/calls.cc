#include "probe/roctracer/calls.h"

#include <cerrno>

#include "abi/shared_memory.h"
#include "probe/gpu/hip_calls.h"

namespace ringside::roctracer {
namespace {

const Library* source_of_calls = nullptr;
const gpu::ActivitySink* call_sink = nullptr;

// By function. They are asked for late, since HIP cannot answer while it starts.
std::array<const char*, 2048> function_names;

struct GraphLaunch {
  std::uint64_t correlation;
  std::uint64_t graph;
};
// By the low bits of the correlation.
std::array<GraphLaunch, 4096> graph_launches;

// HIP calls some of its own functions. The place that roctracer offers for a value follows the
// arguments, whose size differs between releases.
struct OpenCalls {
  std::array<Nanoseconds, 4> begins;
  std::size_t depth;
};
[[gnu::tls_model("initial-exec")]] thread_local OpenCalls open_calls{};

const char* name_of_function(std::uint32_t function) {
  if (function >= function_names.size()) return nullptr;
  const char* name = shared::load(function_names[function]);
  if (name == nullptr) {
    const int jobs_error = errno;
    name = source_of_calls->name_of(abi::Domain::kCalls, function, 0);
    shared::store(function_names[function], name);
    errno = jobs_error;
  }
  return name;
}

void on_call(abi::Domain /*domain*/, std::uint32_t function, const abi::Call* call,
             void* /*data*/) {
  const char* name = name_of_function(function);
  if (name == nullptr) return;
  auto& [begins, depth] = open_calls;
  if (call->has_returned == 0) {
    if (gpu::launches_hip_graph(name)) {
      GraphLaunch& launch = graph_launches[call->correlation % graph_launches.size()];
      shared::store(launch.graph, call->first_argument);
      shared::store(launch.correlation, call->correlation);
    }
    if (depth < begins.size()) begins[depth] = monotonic_now();
    ++depth;
  } else if (depth > 0 && --depth < begins.size()) {
    call_sink->add({.thread = gpu::CallingThread::id(),
                    .begin = begins[depth],
                    .end = monotonic_now(),
                    .correlation = call->correlation},
                   name);
  }
}

}  // namespace

std::uint64_t graph_launched_by(std::uint64_t correlation) {
  const GraphLaunch& launch = graph_launches[correlation % graph_launches.size()];
  return shared::load(launch.correlation) == correlation ? shared::load(launch.graph) : 0;
}

bool trace_calls(const Library& library, const gpu::ActivitySink& sink) {
  source_of_calls = &library;
  call_sink = &sink;
  gpu::CallingThread::watch_forks();
  if (library.enable_calls(abi::Domain::kCalls, on_call, nullptr) != 0) return false;
  for (const std::string_view name : gpu::kHipCallsLeftOut) {
    std::uint32_t function = 0;
    if (library.number_of(abi::Domain::kCalls, name.data(), &function, nullptr) == 0) {
      library.disable_call(abi::Domain::kCalls, function);
    }
  }
  return true;
}

}  // namespace ringside::roctracer
