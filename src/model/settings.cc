#include "model/settings.h"

#include "base/text.h"

namespace ringside {

std::vector<LibrarySetting> library_settings_of(const Process& process) {
  std::vector<LibrarySetting> settings;
  const auto add = [&](std::string_view entries, std::string_view file) {
    for (const std::string_view entry : split(entries, '\0')) {
      const std::size_t equals = entry.find('=');
      if (equals != std::string_view::npos &&
          (entry.starts_with("NCCL_") || entry.starts_with("RCCL_"))) {
        settings.push_back({entry.substr(0, equals), entry.substr(equals + 1), file});
      }
    }
  };
  // The environment may have a file's settings too, since the library copies them there.
  add(process.setup.user_settings, process.setup.user_file);
  add(process.setup.system_settings, process.setup.system_file);
  add(process.environment, {});
  std::ranges::stable_sort(settings, {}, &LibrarySetting::name);
  const auto have_one_name = [](const LibrarySetting& one, const LibrarySetting& other) {
    return one.name == other.name;
  };
  settings.erase(std::unique(settings.begin(), settings.end(), have_one_name), settings.end());
  return settings;
}

// The library reads its files before it calls the plugin, but not before a hook sees its API.
bool knows_all_settings(const Process& process) {
  return process.setup.has_read_files != 0 ||
         (process.blocking_calls.empty() && process.plugin_interface != 0);
}

}  // namespace ringside
