// Named sets of settings: the built-in ones, and files in the JSON form of rocprofiler-systems.
#pragma once

#include "settings.h"

namespace ringside::rocprofsys {

struct Preset {
  std::string name;
  std::string description;
  std::vector<std::pair<std::string, std::string>> values = {};
};

// By its name or its file's path. Throws if there is none.
Preset find_preset(const std::string& name, const Settings& settings);
std::string list_presets(const Settings& settings);
std::string explain_preset(const Preset& preset);

Preset read_preset_file(const std::string& path);
// The settings that were given, as such a file.
std::string preset_file_text(const Settings& settings);

}  // namespace ringside::rocprofsys
