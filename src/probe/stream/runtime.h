// The few functions of CUDA's driver and of HIP that marking a stream takes. Both give them the
// same parameters and constants (cuda.h, hip_runtime_api.h).
#pragma once

#include <array>
#include <cstddef>

#include "abi/shared_memory.h"
#include "probe/hooks/module.h"

namespace ringside::probe::stream {

using Context = void*;
using Stream = void*;
using Event = void*;
using Graph = void*;
using GraphNode = void*;
using GraphExec = void*;
using CaptureId = unsigned long long;

struct Runtime {
  static constexpr int kNotReady = 600;
  static constexpr int kEventRecordNode = 7;
  static constexpr int kChildGraphNode = 4;

  // Leaves `is_usable` false unless the library has all of the functions.
  void load(const Module& library);

  // 0 unless the stream is being captured.
  CaptureId capture_of(Stream stream) const;

  // The context of a GPU that is in use. HIP has no contexts, so it gets the device number plus
  // one.
  Context context_of(int device) const;
  // These two are CUDA's only. The context is null unless it is active.
  bool is_primary_context_active(int device) const;
  Context primary_context_of(int device) const;
  Context current_context() const;
  void set_context(Context context) const;

  // Null before CUDA 12.3, and for HIP.
  const char* name_of_kernel(const void* function) const;

  bool may_query() const { return shared::load(pauses) == 0; }

  void note_destroyed(Stream stream);
  // `since` is an earlier value of `streams_destroyed`.
  bool may_have_destroyed(Stream stream, std::uint64_t since) const;

  const bool is_hip;
  bool is_usable = false;
  // Kept by the hooks.
  int pauses = 0;
  std::uint64_t streams_destroyed = 0;
  // By count modulo the size.
  std::array<Stream, 256> last_streams_destroyed{};
  std::uint64_t nodes_destroyed = 0;

  int (*create_event)(Event*, unsigned flags) = nullptr;
  int (*record_event)(Event, Stream) = nullptr;
  int (*query_event)(Event) = nullptr;
  int (*elapsed_milliseconds)(float*, Event from, Event to) = nullptr;
  int (*exchange_capture_mode)(int*) = nullptr;
  int (*get_capture)(Stream, int* status, CaptureId*, Graph*, const GraphNode** last,
                     std::size_t* count) = nullptr;
  int (*get_nodes)(Graph, GraphNode*, std::size_t*) = nullptr;
  int (*get_node_type)(GraphNode, int*) = nullptr;
  int (*get_node_event)(GraphNode, Event*) = nullptr;
  int (*get_child)(GraphNode, Graph*) = nullptr;
  int (*get_dependents)(GraphNode, GraphNode*, std::size_t*) = nullptr;
  int (*add_event_node)(GraphNode*, Graph, const GraphNode* after, std::size_t, Event) = nullptr;
  int (*add_edges)(Graph, const GraphNode* from, const GraphNode* to, std::size_t) = nullptr;
  int (*remove_edges)(Graph, const GraphNode* from, const GraphNode* to, std::size_t) = nullptr;
  int (*set_node_event)(GraphExec, GraphNode, Event) = nullptr;
  int (*destroy_graph)(Graph) = nullptr;
  // CUDA's only.
  int (*get_context)(Context*) = nullptr;
  int (*make_current)(Context) = nullptr;
  int (*get_device_of_context)(int*) = nullptr;
  int (*get_primary_state)(int device, unsigned* flags, int* is_active) = nullptr;
  int (*retain_primary_context)(Context*, int device) = nullptr;
  int (*release_primary_context)(int device) = nullptr;
  int (*get_function_name)(const char**, const void* function) = nullptr;
  int (*get_kernel_name)(const char**, const void* kernel) = nullptr;
  // HIP's only.
  int (*get_device)(int*) = nullptr;
  int (*set_device)(int) = nullptr;
};

inline constinit Runtime cuda{.is_hip = false};
inline constinit Runtime hip{.is_hip = true};

// One thread may drive several GPUs, and an event must belong to that of its stream.
class ScopedContext {
 public:
  ScopedContext(const Runtime& runtime, Context context)
      : runtime_(runtime), previous_(runtime.current_context()), differs_(previous_ != context) {
    if (differs_) runtime.set_context(context);
  }
  ~ScopedContext() {
    if (differs_) runtime_.set_context(previous_);
  }
  ScopedContext(const ScopedContext&) = delete;
  ScopedContext& operator=(const ScopedContext&) = delete;

 private:
  const Runtime& runtime_;
  Context previous_;
  bool differs_;
};

// Without this, a query would end with an error any capture that a thread has begun in global mode.
class RelaxedCaptureMode {
 public:
  explicit RelaxedCaptureMode(const Runtime& runtime) : runtime_(runtime) {
    runtime.exchange_capture_mode(&mode_);
  }
  ~RelaxedCaptureMode() { runtime_.exchange_capture_mode(&mode_); }
  RelaxedCaptureMode(const RelaxedCaptureMode&) = delete;
  RelaxedCaptureMode& operator=(const RelaxedCaptureMode&) = delete;

 private:
  static constexpr int kRelaxed = 2;

  const Runtime& runtime_;
  int mode_ = kRelaxed;
};

}  // namespace ringside::probe::stream
