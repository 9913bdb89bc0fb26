#include "agent/job_environment.h"

#include <fmt/core.h>

#include "support/environment.h"
#include "support/text.h"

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
  const Path own_file =
      named_file.empty() ? Path(variable("HOME")) / ".nccl.conf" : Path(named_file);
  const std::string key = fmt::format("{}=", kProfilerPluginVariable);
  for (const Path& file : {own_file, Path("/etc/nccl.conf")}) {
    const std::string text = read_file(file).value_or("");
    for (const std::string_view line : split(text, '\n')) {
      if (line.starts_with(key)) {
        return std::string(line.substr(key.size(), line.find('\r') - key.size()));
      }
    }
  }
  return "";
}

}  // namespace

Path find_plugin() {
  Path plugin = std::filesystem::read_symlink("/proc/self/exe").parent_path().parent_path() /
                "lib" / kPluginName;
  if (access(plugin.c_str(), R_OK) != 0) throw_errno("cannot read " + plugin.string());
  if (plugin.string().size() > kLongestPluginPath) {
    throw std::runtime_error(
        fmt::format("NCCL cannot load a plugin whose path is longer than {} bytes: {}",
                    kLongestPluginPath, plugin.string()));
  }
  return plugin;
}

void set_job_environment(const RunSettings& settings, const Path& plugin,
                         const Path& ring_directory) {
  // Under an outer `ringside run`, that one has already passed on the user's plugin.
  const std::string named = plugin_named_by_user();
  if (Path(named).filename() != kPluginName) setenv(kNextPluginVariable, named.c_str(), 1);
  setenv(kProfilerPluginVariable, plugin.c_str(), 1);
  setenv(kOutputVariable, settings.recording.c_str(), 1);
  setenv(kRingDirectoryVariable, ring_directory.c_str(), 1);
  setenv(kKernelEventsVariable, settings.kernel_events.c_str(), 1);
}

}  // namespace ringside
