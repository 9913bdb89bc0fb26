// Files of settings, as text, JSON or XML by their extension.
#pragma once

#include "base/files.h"
#include "output_keys.h"
#include "settings.h"

namespace ringside::rocprofsys {

// Adds the files and then the environment to what flags have set.
void complete_settings(Settings& settings, const Words& command);

// The supported settings with their values. `format` is txt, json or xml.
std::string config_text(const Settings& settings, std::string_view format, bool with_descriptions);

}  // namespace ringside::rocprofsys
