#include "presets.h"

#include "base/environment.h"
#include "base/files.h"
#include "base/text.h"
#include "table.h"

namespace ringside::rocprofsys {
namespace {

struct BuiltInPreset {
  const char* name;
  const char* description;
  // NAME=VALUE, or NAME for a switch that is on. What is on by default is left out.
  const char* values;
};

// The names and values are those of rocprofiler-systems, less the domains that have no equivalent.
constexpr auto kPresets = std::to_array<BuiltInPreset>({
    {"balanced", "A trace and a profile, with samples at 50 Hz",
     "TRACE PROFILE USE_SAMPLING SAMPLING_FREQ=50"},
    {"detailed", "A trace and a profile, with samples and the CPUs' frequencies",
     "TRACE PROFILE USE_SAMPLING SAMPLING_CPUS=all"},
    {"profile-only", "Only a flat profile",
     "TRACE=false USE_ROCPD=false PROFILE FLAT_PROFILE USE_SAMPLING=false"},
    {"profile-mpi", "Only a flat profile, with MPI's calls and without GPU metrics",
     "TRACE=false USE_ROCPD=false PROFILE FLAT_PROFILE USE_MPIP USE_AMD_SMI=false"},
    {"trace-gpu", "A trace of the GPUs' work and metrics", "TRACE PROFILE=false USE_AMD_SMI"},
    {"trace-hpc", "A trace and a flat profile of MPI, OpenMP, Kokkos and RCCL, with CPU counters",
     "TRACE PROFILE FLAT_PROFILE USE_MPIP USE_OMPT USE_KOKKOSP USE_RCCLP USE_SAMPLING=false "
     "SAMPLING_FREQ=100 PAPI_EVENTS=PAPI_TOT_INS,PAPI_TOT_CYC,PAPI_L3_TCM"},
    {"trace-hw-counters", "A profile, with GPU counters for each kernel",
     "PROFILE ROCM_EVENTS=VALUUtilization,Occupancy"},
    {"trace-openmp", "A trace of OpenMP and the GPUs' work", "TRACE PROFILE=false USE_OMPT"},
    {"workload-trace", "A trace and a profile of MPI, RCCL and the GPUs, with a large buffer",
     "TRACE PROFILE USE_MPIP USE_RCCLP USE_SAMPLING=false SAMPLING_FREQ=50 "
     "PERFETTO_BUFFER_SIZE_KB=2048000"},
    {"runtime-trace", "A trace and a profile of the GPU runtime, ROCTx and RCCL",
     "TRACE PROFILE USE_RCCLP"},
    {"sys-trace", "The same as runtime-trace, since HSA's calls have no equivalent",
     "TRACE PROFILE USE_RCCLP"},
});

// A file's preset takes the place of a built-in one of its name.
std::map<std::string, Preset> all_presets(const Settings& settings) {
  std::map<std::string, Preset> presets;
  for (const auto& [name, description, values] : kPresets) {
    Preset& preset = presets[name] = {name, description};
    for (const std::string& entry : split_at_any(values, " ")) {
      const Words parts = split_at_any(entry, "=");
      preset.values.emplace_back(parts[0], parts.size() > 1 ? parts[1] : "true");
    }
  }
  const Path folder = settings.text("PRESET_DIR");
  for (const std::string& file : list_directory(folder)) {
    if (!file.ends_with(".json") || file == "schema.json") continue;
    const Preset preset = read_preset_file(folder / file);
    presets[preset.name] = preset;
  }
  return presets;
}

}  // namespace

Preset find_preset(const std::string& name, const Settings& settings) {
  if (name.ends_with(".json") || name.find('/') != std::string::npos) return read_preset_file(name);
  Words known;
  for (const auto& [each, preset] : all_presets(settings)) {
    if (each == name) return preset;
    known.push_back(each);
  }
  throw std::runtime_error(fmt::format("{} is not among the presets of --list-presets{}", name,
                                       suggestion_for(name, known)));
}

std::string list_presets(const Settings& settings) {
  std::vector<Words> table = {{"PRESET", "DESCRIPTION"}};
  for (const auto& [name, preset] : all_presets(settings)) {
    table.push_back({printable(name), printable(preset.description)});
  }
  return table_text(table);
}

std::string explain_preset(const Preset& preset) {
  std::string text = printable(fmt::format("{}: {}", preset.name, preset.description)) + "\n";
  for (const auto& [name, value] : preset.values) {
    text += fmt::format("  {}{} = {}\n", kSettingPrefix, name, printable(value));
  }
  return text;
}

}  // namespace ringside::rocprofsys
