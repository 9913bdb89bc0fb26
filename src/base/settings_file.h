// A file of lines NAME = VALUE. CLI11's own reader splits a value at spaces, and cuts it at a #
// within quotes.
#pragma once

#include <map>

#include "base/files.h"

namespace ringside {

struct FileEntry {
  std::string value;
  // "FILE:LINE"
  std::string place;
};

// The lines that are neither blank nor comments, trimmed. Throws unless it is a small text file.
std::vector<FileEntry> read_settings_lines(const Path& path);

// What follows a line's =, without its quotes or comment.
std::string_view setting_value(std::string_view text);

// Throws std::runtime_error, with line and cause, for a bad line or a name that is not in `names`.
std::map<std::string, FileEntry> read_settings_file(const Path& path,
                                                    const std::vector<std::string>& names);

// The user's own file, or an empty path if there is none.
Path usual_settings_file();

// "RINGSIDE_STALL_AFTER" for "stall-after".
std::string variable_for_setting(std::string_view name);

// The value of a setting that has no flag: from its variable, or else from the settings file.
std::optional<FileEntry> standing_setting(std::string_view name);

}  // namespace ringside
