// The names are those of PyTorch's ProcessGroupNCCL.hpp and FlightRecorder.cpp.
#include "agent/snapshot/flight_recorder.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/stat.h>

#include <map>

#include "base/descriptor.h"
#include "base/environment.h"
#include "base/files.h"
#include "base/kept_settings.h"

namespace ringside {
namespace {

// A path as the process sees it, which may be in a container.
Path seen_by(pid_t pid, const std::string& path) {
  return fmt::format("/proc/{}/{}/{}", pid, path.starts_with('/') ? "root" : "cwd", path);
}

// The default has changed between releases.
std::vector<std::string> stems_of_dumps(std::string_view variables) {
  for (const char* name : {"TORCH_FR_DUMP_TEMP_FILE", "TORCH_NCCL_DEBUG_INFO_TEMP_FILE"}) {
    if (const auto stem = find_setting(variables, name)) return {std::string(*stem)};
  }
  const std::string usual_cache =
      fmt::format("{}/.cache", find_setting(variables, "HOME").value_or(""));
  const std::string_view cache = find_setting(variables, "XDG_CACHE_HOME").value_or(usual_cache);
  return {fmt::format("{}/torch/comm_lib_trace_rank_", cache), "/tmp/nccl_trace_rank_"};
}

// Another job may have the same names.
bool has_open(pid_t pid, const Path& pipe) {
  const Path descriptors = fmt::format("/proc/{}/fd", pid);
  struct stat wanted {};
  return stat(pipe.c_str(), &wanted) == 0 && S_ISFIFO(wanted.st_mode) &&
         std::ranges::any_of(list_directory(descriptors), [&](const std::string& name) {
           // Any other file's server may be what has stopped answering.
           std::error_code it_is_closed;
           struct stat status {};
           return read_symlink(descriptors / name, it_is_closed).filename() == pipe.filename() &&
                  stat((descriptors / name).c_str(), &status) == 0 &&
                  status.st_dev == wanted.st_dev && status.st_ino == wanted.st_ino;
         });
}

std::filesystem::file_time_type time_of_file(const Path& path) {
  std::error_code there_is_none;
  return last_write_time(path, there_is_none);
}

}  // namespace

std::string ask_flight_recorder(const FoundRank& rank, Nanoseconds deadline) {
  constexpr Nanoseconds kPeriod = 100 * kMillisecond;
  const std::string variables = read_text(fmt::format("/proc/{}/environ", rank.pid));
  const std::string number = std::to_string(find_launcher_rank(rank.environment).value_or(0));
  const auto stem = find_setting(variables, "TORCH_NCCL_DEBUG_INFO_PIPE_FILE");
  const Path pipe = seen_by(rank.pid, fmt::format("{}{}.pipe", stem.value_or(""), number));
  if (!stem || !has_open(rank.pid, pipe)) return "";

  std::map<Path, std::filesystem::file_time_type> before;
  for (const std::string& each : stems_of_dumps(variables)) {
    const Path path = seen_by(rank.pid, each + number);
    before[path] = time_of_file(path);
  }
  // A pipe that we also read cannot raise SIGPIPE.
  const Descriptor request(open(pipe.c_str(), O_RDWR | O_NONBLOCK | O_CLOEXEC));
  if (!write_all(request.get(), "\n")) return "";
  for (std::string earlier; monotonic_now() < deadline; sleep_for(kPeriod)) {
    for (const auto& [path, time] : before) {
      std::string dump = time_of_file(path) != time ? read_file(path).value_or("") : "";
      // A pickle ends in a full stop, but so may a part of one.
      if (dump.ends_with('.') && std::exchange(earlier, dump) == dump) return dump;
    }
  }
  return "";
}

}  // namespace ringside
