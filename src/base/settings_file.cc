#include "base/settings_file.h"

#include <fmt/format.h>

#include <algorithm>
#include <sstream>

#include "base/environment.h"
#include "base/text.h"

namespace ringside {
namespace {

// Text that is pasted from a web page has no-break spaces.
std::string_view trim_pasted(std::string_view text) {
  constexpr std::string_view kNoBreakSpace = "\xc2\xa0";
  for (text = trim(text); text.starts_with(kNoBreakSpace); text = trim(text)) {
    text.remove_prefix(kNoBreakSpace.size());
  }
  for (; text.ends_with(kNoBreakSpace); text = trim(text)) text.remove_suffix(kNoBreakSpace.size());
  return text;
}

// "stall_after", "RINGSIDE_STALL_AFTER" and "--stall-after" all mean "stall-after".
std::string setting_meant_by(std::string_view key) {
  std::string name = lower_case(trim_pasted(key));
  std::replace(name.begin(), name.end(), '_', '-');
  for (const std::string_view prefix : {"--", "ringside-"}) {
    if (name.starts_with(prefix)) name.erase(0, prefix.size());
  }
  return name;
}

}  // namespace

// A # within quotes does not begin a comment.
std::string_view setting_value(std::string_view text) {
  const std::string_view value = trim_pasted(text);
  const std::size_t closing =
      value.starts_with('"') || value.starts_with('\'') ? value.rfind(value[0]) : 0;
  const std::string_view after = trim_pasted(value.substr(closing + (closing > 0 ? 1 : 0)));
  if (closing > 0 && (after.empty() || after.starts_with('#'))) return value.substr(1, closing - 1);
  return trim_pasted(text.substr(0, std::min(text.find(" #"), text.find("\t#"))));
}

std::vector<FileEntry> read_settings_lines(const Path& path) {
  constexpr std::uintmax_t kLargestFile = 1 << 20;
  constexpr std::string_view kByteOrderMark = "\xef\xbb\xbf";
  std::error_code read_file_will_say;
  if (std::filesystem::file_size(path, read_file_will_say) > kLargestFile && !read_file_will_say) {
    throw std::runtime_error(path.string() + " is larger than 1 MiB, which no settings file is");
  }
  std::optional<std::string> text = read_file(path);
  if (!text) throw_errno("cannot read the settings in " + path.string());
  if (text->find('\0') != std::string::npos) {
    throw std::runtime_error(path.string() + " is not UTF-8 text");
  }
  if (text->find('\n') == std::string::npos) std::replace(text->begin(), text->end(), '\r', '\n');
  std::istringstream lines(
      text->substr(text->starts_with(kByteOrderMark) ? kByteOrderMark.size() : 0));
  std::vector<FileEntry> entries;
  int number = 0;
  for (std::string whole; std::getline(lines, whole);) {
    const std::string place = fmt::format("{}:{}", path.string(), ++number);
    std::string_view line = trim_pasted(whole);
    // So that a shell can read the same file.
    if (line.starts_with("export ")) line = trim_pasted(line.substr(line.find(' ')));
    if (line.empty() || line.starts_with('#')) continue;
    entries.push_back({std::string(line), place});
  }
  return entries;
}

std::map<std::string, FileEntry> read_settings_file(const Path& path,
                                                    const std::vector<std::string>& names) {
  std::map<std::string, FileEntry> entries;
  for (const auto& [text, place] : read_settings_lines(path)) {
    const std::string_view line = text;
    const std::size_t equals = line.find('=');
    if (equals == std::string_view::npos) {
      throw std::runtime_error(place + ": expected NAME = VALUE");
    }
    const std::string name = setting_meant_by(line.substr(0, equals));
    if (std::count(names.begin(), names.end(), name) == 0) {
      throw std::runtime_error(
          fmt::format("{}: no setting is called {}{}", place, name, suggestion_for(name, names)));
    }
    entries[name] = {std::string(setting_value(line.substr(equals + 1))), place};
  }
  return entries;
}

Path usual_settings_file() {
  const std::string_view base = variable("XDG_CONFIG_HOME");
  const Path own =
      (base.empty() ? Path(variable("HOME")) / ".config" : Path(base)) / "ringside/config";
  return own.is_absolute() && access(own.c_str(), F_OK) == 0 ? own : Path();
}

std::string variable_for_setting(std::string_view name) {
  std::string spelt = "RINGSIDE_" + upper_case(name);
  std::replace(spelt.begin(), spelt.end(), '-', '_');
  return spelt;
}

std::optional<FileEntry> standing_setting(std::string_view name) {
  const std::string spelt = variable_for_setting(name);
  if (const std::string_view value = variable(spelt.c_str()); !value.empty()) {
    return FileEntry{std::string(value), spelt};
  }
  const Path named = variable("RINGSIDE_CONFIG");
  const Path file = named.empty() ? usual_settings_file() : named;
  if (file.empty()) return std::nullopt;
  FileEntry last;
  for (const auto& [text, place] : read_settings_lines(file)) {
    const std::size_t equals = text.find('=');
    if (equals != std::string::npos && setting_meant_by(text.substr(0, equals)) == name) {
      last = {std::string(setting_value(text.substr(equals + 1))), place};
    }
  }
  return last.value.empty() ? std::nullopt : std::optional(last);
}

}  // namespace ringside
