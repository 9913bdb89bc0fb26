#include "probe/rocprofiler/other_profilers.h"

#include <dlfcn.h>

#include "base/environment.h"
#include "base/rocm.h"

namespace ringside::rocprofiler {
namespace {

constexpr const char* kToolEntry = "rocprofiler_configure";
// It holds torch.profiler.
constexpr const char* kTorchFile = "libtorch_cpu.so";

const char* file_name_in(const char* path) {
  const char* slash = std::strrchr(path, '/');
  return slash != nullptr ? slash + 1 : path;
}

}  // namespace

std::optional<probe::Module> loaded_library(const char* prefix) {
  std::optional<probe::Module> found;
  probe::Module::for_each([&](const probe::Module& module) {
    if (!found && std::string_view(file_name_in(module.path())).starts_with(prefix)) found = module;
  });
  return found;
}

const char* variable_naming_profiler() {
  for (const char* name : {"ROCP_TOOL_LIBRARIES", "HSA_TOOLS_LIB"}) {
    if (!variable(name).empty()) return name;
  }
  return nullptr;
}

const char* global_tool() {
  Dl_info tool{};
  void* entry = dlsym(RTLD_DEFAULT, kToolEntry);
  return entry != nullptr && dladdr(entry, &tool) != 0 ? file_name_in(tool.dli_fname) : nullptr;
}

const char* dormant_profiler() {
  if (const char* file = global_tool()) return file;
  for (const char* prefix : {kRoctracerFile, "librocprofiler64", kRocprofilerFile}) {
    if (const auto library = loaded_library(prefix)) return file_name_in(library->path());
  }
  // PyTorch loads HIP first. Should that be used at once, its profiler is yet to come.
  const auto start_of_torch = loaded_library("libtorch");
  return start_of_torch && !loaded_library(kTorchFile) ? file_name_in(start_of_torch->path())
                                                       : nullptr;
}

void leave_to_job(const char* sign, const gpu::ActivitySink& sink) {
  std::array<char, 512> text{};
  std::snprintf(text.data(), text.size(),
                "GPU activity is not recorded, since the job has a profiler of its own (%s)", sign);
  sink.note(text.data(), true);
}

// AMD's wheels load both tracing libraries, whichever of them PyTorch uses.
TorchTracer find_torch_tracer() {
  const auto torch = loaded_library(kTorchFile);
  if (!torch) return TorchTracer::kNone;
  if (torch->defines(kToolEntry)) return TorchTracer::kSdk;
  return loaded_library(kRoctracerFile) ? TorchTracer::kRoctracer : TorchTracer::kNone;
}

}  // namespace ringside::rocprofiler
