// A job's own profiler that is linked to CUPTI, as PyTorch's is.

// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" int cuptiActivityRegisterCallbacks(void* requested, void* completed);

extern "C" int register_callbacks(void* requested, void* completed) {
  return cuptiActivityRegisterCallbacks(requested, completed);
}
