#include "probe/rocprofiler/tool.h"

#include <glob.h>

#include <climits>
#include <cstring>

#include "base/rocm.h"
#include "probe/rocprofiler/counters.h"
#include "probe/rocprofiler/gpu_work.h"
#include "probe/rocprofiler/hip_calls.h"
#include "probe/rocprofiler/other_profilers.h"

namespace ringside::rocprofiler {
namespace {

using PathText = std::array<char, PATH_MAX>;

Sdk the_sdk;
const gpu::ActivitySink* wanted_sink = nullptr;

void explain_gap(const char* format, auto... arguments) {
  std::array<char, 1024> text{};
  std::snprintf(text.data(), text.size(), format, arguments...);
  wanted_sink->note(text.data(), true);
}

void refuse_version() {
  explain_gap(
      "GPU activity is not recorded: rocprofiler-sdk %u.%u is not used, since only %s are known",
      the_sdk.major(), the_sdk.minor(), kKnownRocprofilers);
}

// An SDK from another ROCm would not fit the job's runtimes, so no other folder is searched.
PathText find_sdk(const char* register_path) {
  PathText path{};
  const auto loaded = loaded_library(kRocprofilerFile);
  const std::string_view chosen = loaded ? loaded->path() : variable(kSdkPathVariable);
  chosen.copy(path.data(), path.size() - 1);
  const char* slash = std::strrchr(register_path, '/');
  if (path[0] != '\0' || slash == nullptr) return path;
  PathText pattern{};
  std::snprintf(pattern.data(), pattern.size(), "%.*s/%s*", static_cast<int>(slash - register_path),
                register_path, kRocprofilerFile);
  glob_t files{};
  if (glob(pattern.data(), 0, nullptr, &files) == 0) {
    std::string_view(files.gl_pathv[0]).copy(path.data(), path.size() - 1);
  }
  globfree(&files);
  return path;
}

int initialize_tool(void* /*finalize_early*/, void* /*data*/) {
  bool has_all = the_sdk.create_context();
  if (has_all) {
    has_all &= trace_hip_calls(the_sdk, *wanted_sink);
    has_all &= trace_gpu_work(the_sdk, *wanted_sink);
    count_kernels(the_sdk, *wanted_sink);
  }
  if (!the_sdk.start() || !has_all) {
    explain_gap("%s", "GPU activity is missing: rocprofiler-sdk refused to report all of it");
  }
  return 0;
}

abi::Tool* configure_tool(std::uint32_t /*version*/, const char* /*version_text*/,
                          std::uint32_t /*priority*/, void* client_id) {
  constexpr const char* kName = "Ringside";
  if (the_sdk.major() == 0) {
    static_cast<abi::Family0::ClientId*>(client_id)->name = kName;
  } else {
    static_cast<abi::Family1::ClientId*>(client_id)->name = kName;
  }
  static abi::Tool tool{.initialize = initialize_tool};
  return &tool;
}

}  // namespace

void become_tool(const char* register_path, const gpu::ActivitySink& sink) {
  wanted_sink = &sink;
  const PathText path = find_sdk(register_path);
  if (path[0] == '\0') {
    return explain_gap("GPU activity is not recorded: there is no %s beside %s", kRocprofilerFile,
                       register_path);
  }
  if (!the_sdk.load(path.data())) {
    const char* error = dlerror();
    return explain_gap("GPU activity is not recorded: %.900s",
                       error != nullptr ? error : path.data());
  }
  if (!is_known_rocprofiler(the_sdk.major(), the_sdk.minor())) return refuse_version();
  if (!the_sdk.call("rocprofiler_force_configure", abi::Configure{configure_tool})) {
    return leave_to_job("it has started rocprofiler-sdk", sink);
  }
  // Else rocprofiler-register would search for itself, and abort if the bare name is not there.
  setenv(kSdkPathVariable, path.data(), 0);
}

}  // namespace ringside::rocprofiler
