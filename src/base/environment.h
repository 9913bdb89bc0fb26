// What launchers and `ringside run` tell a process through its environment. The probe uses this
// too, so it needs only the C runtime.
#pragma once

#include <array>
#include <cctype>
#include <charconv>
#include <cstdio>
#include <cstdlib>
#include <optional>
#include <string_view>

namespace ringside {

inline constexpr const char* kHostProbeName = "libringside-host.so";

// `ringside run`, for a user who has not asked for it. It starts the job whatever goes wrong.
inline constexpr const char* kAutorunCommand = "internal-autorun";

inline constexpr const char* kPluginVariable = "RINGSIDE_PLUGIN";
inline constexpr const char* kOutputVariable = "RINGSIDE_OUTPUT";
inline constexpr const char* kKernelEventsVariable = "RINGSIDE_KERNEL_EVENTS";
inline constexpr const char* kDebugPathVariable = "RINGSIDE_DEBUG_PATH";
inline constexpr const char* kRingDirectoryVariable = "RINGSIDE_RING_DIRECTORY";
inline constexpr const char* kNextPluginVariable = "RINGSIDE_NEXT_PLUGIN";
inline constexpr const char* kHostProbeVariable = "RINGSIDE_HOST_PROBE";
inline constexpr const char* kHostProbeSettingsVariable = "RINGSIDE_HOST_PROBE_SETTINGS";
// Lists with commas. They are the settings' own variables, so a run within the job inherits them.
inline constexpr const char* kGpuCountersVariable = "RINGSIDE_GPU_COUNTERS";
inline constexpr const char* kCountedKernelsVariable = "RINGSIDE_COUNTED_KERNELS";
inline constexpr const char* kProfilerPluginVariable = "NCCL_PROFILER_PLUGIN";

inline constexpr int kMostRanks = 1 << 24;
// Innermost launcher first: torchrun under srun sets RANK, and inherits SLURM_PROCID.
inline constexpr std::array<std::string_view, 5> kRankVariables = {
    "RANK", "OMPI_COMM_WORLD_RANK", "PMIX_RANK", "PMI_RANK", "SLURM_PROCID"};
inline constexpr std::array<std::string_view, 4> kSizeVariables = {
    "WORLD_SIZE", "OMPI_COMM_WORLD_SIZE", "PMI_SIZE", "SLURM_NTASKS"};
inline constexpr std::array<std::string_view, 2> kRestartVariables = {"TORCHELASTIC_RESTART_COUNT",
                                                                      "SLURM_RESTART_COUNT"};
inline constexpr std::array<std::string_view, 7> kJobIdVariables = {"SLURM_JOB_ID",
                                                                    "PBS_JOBID",
                                                                    "LSB_JOBID",
                                                                    "FLUX_JOB_ID",
                                                                    "TORCHELASTIC_RUN_ID",
                                                                    "PMIX_NAMESPACE",
                                                                    "OMPI_MCA_ess_base_jobid"};

// Empty when unset. Otherwise the view is followed by a NUL.
inline std::string_view variable(const char* name) {
  const char* value = std::getenv(name);
  return value != nullptr ? value : "";
}

// The rank that a launcher gave this process, or -1.
inline int launcher_rank() {
  for (const std::string_view key : kRankVariables) {
    const char* text = variable(key.data()).data();
    char* end = nullptr;
    const long rank = std::strtol(text, &end, 10);
    if (end != text && *end == '\0' && rank >= 0 && rank < kMostRanks) {
      return static_cast<int>(rank);
    }
  }
  return -1;
}

using JobName = std::array<char, 96>;

// A name that all processes of a launched job agree on and that is safe in a path, or "".
inline JobName launcher_job_name() {
  JobName name{};
  for (const std::string_view key : kJobIdVariables) {
    const std::string_view id = variable(key.data());
    // torchrun's id is "none" unless the user gave one.
    if (name[0] == '\0' && id != "none") id.copy(name.data(), name.size() - 1);
  }
  if (name[0] == '\0' && !variable("RANK").empty() && !variable("MASTER_PORT").empty()) {
    std::snprintf(name.data(), name.size(), "%s-%s", variable("MASTER_ADDR").data(),
                  variable("MASTER_PORT").data());
  }
  for (char& letter : name) {
    if (letter != '\0' && std::isalnum(static_cast<unsigned char>(letter)) == 0) letter = '-';
  }
  return name;
}

// In NAME=VALUE entries, each followed by a NUL.
inline std::optional<std::string_view> find_setting(std::string_view environment,
                                                    std::string_view name) {
  for (std::size_t start = environment.find(name); start != std::string_view::npos;
       start = environment.find(name, start + 1)) {
    const std::string_view rest = environment.substr(start + name.size());
    if ((start == 0 || environment[start - 1] == '\0') && rest.starts_with('=')) {
      return rest.substr(1, rest.find('\0') - 1);
    }
  }
  return std::nullopt;
}

inline std::optional<int> find_launcher_rank(std::string_view environment) {
  for (const std::string_view name : kRankVariables) {
    const std::string_view text = find_setting(environment, name).value_or("");
    int rank = -1;
    const char* end = std::from_chars(text.data(), text.data() + text.size(), rank).ptr;
    if (end == text.data() + text.size() && rank >= 0 && rank < kMostRanks) return rank;
  }
  return std::nullopt;
}

}  // namespace ringside
