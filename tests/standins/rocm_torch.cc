// The library of PyTorch 2.12 that has torch.profiler. It is linked with HIP and rocprofiler-sdk,
// of which it is a tool, and here only counts the kernels that end once it is started.
#include <array>
#include <cstddef>
#include <cstdint>

extern "C" {
int rocprofiler_force_configure(void* configure);
int rocprofiler_create_context(std::uint64_t* context);
int rocprofiler_configure_callback_tracing_service(std::uint64_t context, int kind,
                                                   const int* operations, std::size_t count,
                                                   void (*callback)(), void* data);
int rocprofiler_start_context(std::uint64_t context);
}

namespace {

std::uint64_t context = 0;
int kernels = 0;

int initialize(void* /*finalize_early*/, void* /*data*/) {
  constexpr int kDispatch = 12;
  constexpr int kComplete = 2;
  rocprofiler_create_context(&context);
  return rocprofiler_configure_callback_tracing_service(
      context, kDispatch, &kComplete, 1, [] { ++kernels; }, nullptr);
}

}  // namespace

extern "C" {

void* rocprofiler_configure(std::uint32_t /*version*/, const char* /*version_text*/,
                            std::uint32_t /*priority*/, const char** client) {
  static std::array<void*, 4> tool = {nullptr, reinterpret_cast<void*>(initialize)};
  client[1] = "kineto";
  return tool.data();
}

// Like the real one, it takes an SDK that has started for one that knows of it.
void start_profiler() {
  rocprofiler_force_configure(reinterpret_cast<void*>(rocprofiler_configure));
  rocprofiler_start_context(context);
}

int profiled_kernels() { return kernels; }
}
