#include "probe/kept_settings.h"

#include <unistd.h>

#include <algorithm>

#include "base/environment.h"
#include "base/kept_settings.h"

namespace ringside::probe {
namespace {

// Launchers also pass on credentials and command lines, so their variables are kept by name only.
constexpr std::array<std::string_view, 15> kLauncherNames = {"WORLD_SIZE",
                                                             "LOCAL_RANK",
                                                             "LOCAL_WORLD_SIZE",
                                                             "GROUP_RANK",
                                                             "OMPI_COMM_WORLD_SIZE",
                                                             "OMPI_COMM_WORLD_LOCAL_RANK",
                                                             "PMI_SIZE",
                                                             "SLURM_NTASKS",
                                                             "SLURM_LOCALID",
                                                             "SLURM_NODEID",
                                                             "SLURM_STEP_ID",
                                                             "CUDA_VISIBLE_DEVICES",
                                                             "HIP_VISIBLE_DEVICES",
                                                             "ROCR_VISIBLE_DEVICES",
                                                             "CUDA_DEVICE_MAX_CONNECTIONS"};

template <std::size_t Size>
bool is_one_of(std::string_view name, const std::array<std::string_view, Size>& names) {
  return std::find(names.begin(), names.end(), name) != names.end();
}

bool is_launcher_setting(std::string_view name) {
  return is_one_of(name, kRankVariables) || is_one_of(name, kRestartVariables) ||
         is_one_of(name, kJobIdVariables) || is_one_of(name, kLauncherNames);
}

}  // namespace

void copy_kept_settings(std::span<char> target) {
  // The launcher's variables are copied first, because world ranks depend on them.
  for (const bool launcher : {true, false}) {
    for (char** next = environ; next != nullptr && *next != nullptr; ++next) {
      const std::string_view entry = *next;
      const std::string_view name(entry.data(), std::min(entry.find('='), entry.size()));
      const bool kept =
          launcher ? is_launcher_setting(name) : is_communication_setting(name, entry);
      if (kept && entry.size() < target.size()) {
        std::copy_n(entry.data(), entry.size() + 1, target.data());
        target = target.subspan(entry.size() + 1);
      }
    }
  }
}

}  // namespace ringside::probe
