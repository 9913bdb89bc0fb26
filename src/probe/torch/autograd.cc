// On a GPU, the backward pass runs on threads that have none of the user's frames. These hooks give
// their calls the site of the backward() that they work for.
#include "probe/process.h"
#include "probe/torch/abi.h"
#include "probe/torch/hook.h"

namespace ringside::probe::torch {
namespace {

// PyTorch 2.16 has one more flag at the end.
template <class... More>
Owned<3> execute_backward(Owned<3> (*real)(void*, const void*, const void*, bool, bool, bool,
                                           const void*, More...),
                          void* engine, const void* roots, const void* inputs, bool keeps_graph,
                          bool creates_graph, bool accumulates, const void* outputs, More... more) {
  if (Recorder* recorder = shared::load(current_recorder)) recorder->sites.note_backward();
  return real(engine, roots, inputs, keeps_graph, creates_graph, accumulates, outputs, more...);
}

void run_autograd_thread(void (*real)(void*, int, const void*, bool), void* engine, int device,
                         const void* queue, bool is_counted) {
  is_autograd_thread = true;
  real(engine, device, queue, is_counted);
}

}  // namespace

void hook_autograd(const Module& library) {
  // clang-format off
  const std::array hooks = {
      entry<"7executeERKSt6vectorINS0_4EdgeESaIS3_EERKS2_IN2at6TensorESaIS9_EEbbbS7_", execute_backward<>>(),
      entry<"7executeERKSt6vectorINS0_4EdgeESaIS3_EERKS2_IN2at6TensorESaIS9_EEbbbS7_b", execute_backward<bool>>(),
      entry<"11thread_initEiRKSt10shared_ptrINS0_10ReadyQueueEEb", run_autograd_thread>(),
  };
  // clang-format on
  for (const HookEntry& hook : hooks) hook.install(library, "_ZN5torch8autograd6Engine");
}

}  // namespace ringside::probe::torch
