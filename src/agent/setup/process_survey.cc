#include "agent/setup/process_survey.h"

#include <fmt/format.h>
#include <pwd.h>
#include <sched.h>

#include "abi/ring.h"
#include "agent/setup/node_survey.h"
#include "base/environment.h"
#include "base/kept_settings.h"
#include "base/procfs.h"
#include "launch/library_files.h"

namespace ringside {
namespace {

// As much as the ring keeps of the environment.
constexpr std::size_t kMostFileSettingBytes = sizeof(RingIdentity::environment);

Path user_file_of(const LibraryUser& user, std::string_view initial, std::string_view name) {
  constexpr int kFirstToReadHome = 23000;
  const std::string_view named =
      find_setting(user.identity.environment, "NCCL_CONF_FILE")
          .value_or(find_setting(initial, "NCCL_CONF_FILE").value_or(""));
  if (!named.empty()) return named;
  std::string_view home;
  if (user.identity.vendor == Vendor::kNccl && user.identity.library_version >= kFirstToReadHome) {
    // A process that sets its title overwrites what /proc shows of its environment.
    home = find_setting(initial, "HOME").value_or(variable("HOME"));
  } else if (const passwd* account = getpwuid(getuid())) {
    home = account->pw_dir;
  }
  return home.empty() ? Path() : Path(home) / fmt::format(".{}", name);
}

// The library puts a file's settings into its environment, unless they are there already. That may
// have been before the probe copied the environment, or after.
void read_setting_files(const LibraryUser& user, ProcessSetup& setup) {
  const std::string initial = read_text(fmt::format("/proc/{}/environ", user.pid));
  if (initial.empty()) return;
  std::string earlier;
  const auto taken_from = [&](const std::string& file) {
    const std::string all = file.empty() ? "" : read_library_file(path_seen_by(user.pid, file));
    std::string taken;
    for (const std::string_view entry : split(all, '\0')) {
      const std::string_view name = entry.substr(0, entry.find('='));
      const std::string_view value = entry.substr(name.size() + 1);
      if (!is_communication_setting(name, entry) || find_setting(initial, name) ||
          find_setting(earlier, name) || taken.size() + entry.size() >= kMostFileSettingBytes) {
        continue;
      }
      const std::string_view copied = find_setting(user.identity.environment, name).value_or(value);
      if (trim(copied) == trim(value)) taken.append(entry).push_back('\0');
    }
    earlier += all;
    return taken;
  };
  const std::string name = user.identity.vendor == Vendor::kRccl ? "rccl.conf" : "nccl.conf";
  const std::string user_file = user_file_of(user, initial, name);
  const std::string system_file = "/etc/" + name;
  setup.user_settings = taken_from(user_file);
  setup.system_settings = taken_from(system_file);
  if (!setup.user_settings.empty()) setup.user_file = user_file;
  if (!setup.system_settings.empty()) setup.system_file = system_file;
  setup.has_read_files = 1;
}

// The library opens its adapters before it reports a communicator. It always has sockets too.
void look_at_network(const LibraryUser& user, ProcessSetup& setup) {
  const Path folder = fmt::format("/proc/{}", user.pid);
  const std::vector<std::string> descriptors = list_directory(folder / "fd");
  const bool opened_rdma = std::ranges::any_of(descriptors, [&](const std::string& number) {
    const std::string file = read_link(folder / "fd" / number);
    // Slingshot and Omni-Path have device files of their own.
    return file.find("/infiniband/uverbs") != std::string::npos || file.starts_with("/dev/cxi") ||
           file.starts_with("/dev/hfi1");
  });
  const bool sees_devices = access((folder / "root/dev/infiniband").c_str(), F_OK) == 0;
  // An exiting process loses its memory before its descriptors, so a map proves none was missed.
  const std::string maps = read_text(folder / "maps");
  if (descriptors.empty() || maps.empty()) return;
  setup.has_seen_network = 1;
  setup.opened_rdma |= opened_rdma ? 1 : 0;
  setup.sees_rdma_devices = sees_devices ? 1 : 0;
  const std::string named =
      Path(find_setting(user.identity.environment, "NCCL_NET_PLUGIN").value_or("")).filename();
  for (const std::string_view line : split(maps, '\n')) {
    const std::string_view file = line.substr(line.rfind('/') + 1);
    if (file.starts_with("libibverbs.")) setup.loaded_verbs = 1;
    if (file.starts_with("libnccl-net") || file.starts_with("librccl-net") ||
        (named.starts_with("lib") && file.starts_with(named))) {
      setup.network_plugin = file;
    }
  }
}

// NCCL narrows the affinity of the thread that creates a communicator for a while, and of the
// threads that it starts meanwhile for good. So only their union shows what the process was given.
void look_at_cpus(pid_t pid, ProcessSetup& setup) {
  CpuSet cpus;
  for (const pid_t thread : list_threads(pid)) {
    std::array<cpu_set_t, CpuSet().size() / CPU_SETSIZE> mask{};
    // A thread that has just ended may have had the widest affinity, so give up.
    if (sched_getaffinity(thread, sizeof mask, mask.data()) != 0) return;
    for (std::size_t cpu = 0; cpu < cpus.size(); ++cpu) {
      if (CPU_ISSET_S(cpu, sizeof mask, mask.data())) cpus.set(cpu);
    }
  }
  const std::optional<ProcessStatus> status = read_process_status(pid);
  if (cpus.none() || !status || status->virtual_bytes == 0) return;
  setup.cpus = describe_cpu_list(cpus);
  setup.cores = count_cores(cpus);
}

}  // namespace

LibraryStage library_stage_of(const ProcessLog& process) {
  const Vendor vendor = process.identity.vendor;
  if ((vendor != Vendor::kNccl && vendor != Vendor::kRccl) || process.status.ended != 0) {
    return LibraryStage::kUnused;
  }
  const auto is_open = [](const CommunicatorRecord& communicator) {
    return communicator.reported_by <= ReportedBy::kApi && communicator.closed == 0;
  };
  if (std::ranges::none_of(process.communicators, is_open)) return LibraryStage::kLoaded;
  const auto has_calls = [&](const CallSeries& lane) {
    const CommunicatorRecord* communicator = process.communicators.find(lane.id.communicator);
    return lane.calls > 0 && communicator != nullptr && is_open(*communicator);
  };
  return std::ranges::any_of(process.lanes, has_calls) ? LibraryStage::kCalled
                                                       : LibraryStage::kConnected;
}

ProcessSetup survey_process(const LibraryUser& user) {
  ProcessSetup setup = user.setup;
  if (user.pid == 0) return setup;
  if (setup.has_read_files == 0) read_setting_files(user, setup);
  if (user.stage >= LibraryStage::kConnected) look_at_network(user, setup);
  if (user.stage >= LibraryStage::kCalled) look_at_cpus(user.pid, setup);
  return setup;
}

Path path_seen_by(pid_t pid, const Path& path) {
  const Path base = fmt::format("/proc/{}/{}", pid, path.is_absolute() ? "root" : "cwd");
  return access(base.c_str(), X_OK) == 0 ? base / path.relative_path() : path;
}

}  // namespace ringside
