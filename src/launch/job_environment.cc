#include "launch/job_environment.h"

#include <fmt/format.h>

#include "base/environment.h"
#include "base/rocm.h"
#include "base/settings_file.h"
#include "base/text.h"
#include "base/types/patch.h"
#include "launch/cupti_setup.h"
#include "launch/library_files.h"

namespace ringside {
namespace {

constexpr const char* kPluginName = "libringside-nccl.so";
// NCCL's buffer for the name (src/plugin/plugin_open.cc).
constexpr std::size_t kLongestPluginPath = 255;

// The environment wins over NCCL's configuration files, so setting the variable would hide a plugin
// that is named in one (src/misc/param.cc).
std::string plugin_named_by_user() {
  if (const char* name = std::getenv(kProfilerPluginVariable)) return name;
  const std::string_view named_file = variable("NCCL_CONF_FILE");
  std::vector<Path> files;
  for (const std::string name : {"rccl.conf", "nccl.conf"}) {
    if (name == "rccl.conf" && !job_may_use_rocm()) continue;
    files.push_back(named_file.empty() ? Path(variable("HOME")) / ("." + name) : Path(named_file));
    files.emplace_back("/etc/" + name);
  }
  for (const Path& file : files) {
    const std::string settings = read_library_file(file);
    if (const auto name = find_setting(settings, kProfilerPluginVariable)) {
      return std::string(*name);
    }
  }
  return "";
}

void use_plugin(const Path& plugin) {
  // An outer `ringside run` has already passed on the user's plugin.
  const std::string named = plugin_named_by_user();
  if (Path(named).filename() != kPluginName) setenv(kNextPluginVariable, named.c_str(), 1);
  setenv(kProfilerPluginVariable, plugin.c_str(), 1);
}

// A preloaded library reaches every program of the job, also those in a container that cannot load
// it. So the host probe is preloaded only for what needs that.
bool needs_preload(const RunSettings& settings) {
  const bool has_amd_gpu = access("/dev/kfd", F_OK) == 0;
  return settings.probe.keeps_whole_profile() || !settings.selected_regions.empty() ||
         (has_amd_gpu && settings.probe.categories.has(Category::kRoctx));
}

void preload(Path library, const Path& ring_directory) {
  const std::string_view others = variable("LD_PRELOAD");
  if (others.find(library.filename().string()) != std::string_view::npos) return;
  // The list has no way to quote its separators.
  if (library.string().find_first_of(": ") != std::string::npos) {
    std::error_code the_loader_will_say;
    const Path link = ring_directory / library.filename();
    std::filesystem::create_symlink(library, link, the_loader_will_say);
    library = link;
  }
  setenv("LD_PRELOAD",
         fmt::format("{}{}{}", others, others.empty() ? "" : ":", library.string()).c_str(), 1);
  // AddressSanitizer otherwise ends a program in which it is not the first library.
  constexpr std::string_view kAnyOrder = "verify_asan_link_order=0:";
  if (variable("ASAN_OPTIONS").starts_with(kAnyOrder)) return;
  setenv("ASAN_OPTIONS", fmt::format("{}{}", kAnyOrder, variable("ASAN_OPTIONS")).c_str(), 1);
}

// Any program can load the hooks library, so it is preloaded by default.
void use_hooks(const Categories& categories, const ProbeLibraries& libraries,
               const Path& ring_directory) {
  setenv(kPluginVariable, libraries.plugin.c_str(), 1);
  if (categories.has(Category::kMpi) ||
      (categories.has(Category::kApi) && categories.has(Category::kCollectives))) {
    preload(libraries.hooks, ring_directory);
  }
}

void use_host_probe(const RunSettings& settings, const Path& library, const Path& ring_directory) {
  std::string numbers;
  ProbeSettings::fields(settings.probe, [&](auto field) {
    numbers += fmt::format("{} ", static_cast<std::uint64_t>(field));
  });
  setenv(kHostProbeSettingsVariable, numbers.c_str(), 1);
  setenv(kSelectedRegionsVariable, settings.selected_regions.c_str(), 1);
  setenv(kHostProbeVariable, library.c_str(), 1);
  // NVTX takes only one tool, so one that the user has named is kept.
  if (settings.probe.categories.has(Category::kNvtx)) {
    setenv("NVTX_INJECTION64_PATH", library.c_str(), 0);
  }
  if (needs_preload(settings)) preload(library, ring_directory);
}

// The runtime takes the first tool that wants to start, so any of the user's goes first.
void use_openmp_tool(const Path& library) {
  constexpr const char* kVariable = "OMP_TOOL_LIBRARIES";
  const std::string others(variable(kVariable));
  if (others.find(library.filename().string()) != std::string::npos) return;
  if (!others.empty()) {
    tell_user(printable(
        fmt::format("OpenMP is not recorded where a tool of {}={} starts", kVariable, others)));
  }
  setenv(kVariable,
         fmt::format("{}{}{}", others, others.empty() ? "" : ":", library.string()).c_str(), 1);
}

void use_runtime_tools(const ProbeSettings& probe, const Path& folder, const Path& ring_directory) {
  if (probe.traces && probe.categories.has(Category::kOpenMp)) {
    use_openmp_tool(folder / "libringside-openmp.so");
  }
  // The host probe names the tool to Kokkos, unless one of these does.
  for (const char* name : {"KOKKOS_TOOLS_LIBS", "KOKKOS_PROFILE_LIBRARY"}) {
    if (!probe.traces || !probe.categories.has(Category::kKokkos) || variable(name).empty()) {
      continue;
    }
    tell_user(
        printable(fmt::format("Kokkos is not recorded, since {} names {}", name, variable(name))));
  }
  if (probe.lock_kinds != 0 || probe.is_causal) {
    preload(folder / "libringside-threads.so", ring_directory);
  }
}

// The module there starts the tracer, which reads the choice from the variables of its settings.
void use_python_tracer(const FunctionChoice& choice, const Path& libraries) {
  FunctionChoice::patterns(choice, [](const char* name, const std::string& pattern) {
    if (!pattern.empty()) setenv(variable_for_setting(name).c_str(), pattern.c_str(), 1);
  });
  const std::string_view others = variable("PYTHONPATH");
  const Path folder = libraries / "ringside/python";
  setenv("PYTHONPATH",
         fmt::format("{}{}{}", folder.string(), others.empty() ? "" : ":", others).c_str(), 1);
}

void use_cupti(const Path& library, const Path& ring_directory) {
  if (const std::string other = other_cuda_tool(); !other.empty()) {
    return tell_user(printable(fmt::format("GPU activity is not recorded, since {} names {}",
                                           kCudaInjectionVariable, other)));
  }
  setenv(kCudaInjectionVariable, library.c_str(), 1);
  preload(library, ring_directory);
}

}  // namespace

Path install_prefix() {
  return std::filesystem::read_symlink("/proc/self/exe").parent_path().parent_path();
}

Path find_library(const char* name) {
  Path library = install_prefix() / "lib" / name;
  if (access(library.c_str(), R_OK) != 0) throw_errno("cannot read " + library.string());
  return library;
}

ProbeLibraries find_probe_libraries() {
  const Path plugin = find_library(kPluginName);
  if (plugin.string().size() > kLongestPluginPath) {
    throw std::runtime_error(
        fmt::format("NCCL cannot load a plugin whose path is longer than {} bytes: {}",
                    kLongestPluginPath, plugin.string()));
  }
  return {plugin, find_library(kHostProbeName), find_library("libringside-hooks.so")};
}

void set_job_environment(const RunSettings& settings, const ProbeLibraries& libraries,
                         const Path& ring_directory) {
  if (settings.probe.categories.has(Category::kCollectives)) use_plugin(libraries.plugin);
  // It comes before the hooks, since it must be the first to hear of each library.
  if (settings.functions.has_native()) {
    preload(libraries.host.parent_path() / kFunctionTracerName, ring_directory);
  }
  if (!settings.functions.python_names.empty()) {
    use_python_tracer(settings.functions, libraries.host.parent_path());
  }
  use_hooks(settings.probe.categories, libraries, ring_directory);
  use_host_probe(settings, libraries.host, ring_directory);
  use_runtime_tools(settings.probe, libraries.host.parent_path(), ring_directory);
  if (settings.probe.traces_gpu() && has_nvidia_driver()) {
    use_cupti(libraries.host.parent_path() / kCuptiBackEndName, ring_directory);
  }
  if (settings.probe.traces_gpu() && job_may_use_rocm()) {
    preload(libraries.host.parent_path() / "libringside-rocprofiler.so", ring_directory);
  }
  if (!settings.gpu_counters.empty()) {
    setenv(kGpuCountersVariable, settings.gpu_counters.c_str(), 1);
    setenv(kCountedKernelsVariable, settings.counted_kernels.c_str(), 1);
  }
  setenv(kOutputVariable, settings.recording.c_str(), 1);
  setenv(kRingDirectoryVariable, ring_directory.c_str(), 1);
  setenv(kKernelEventsVariable, settings.kernel_events.c_str(), 1);
}

}  // namespace ringside
