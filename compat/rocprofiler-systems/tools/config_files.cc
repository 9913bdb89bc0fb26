#include "config_files.h"

#include <fmt/format.h>

#include <cstring>
#include <pugixml.hpp>
#include <set>
#include <sstream>

#include "base/environment.h"
#include "base/settings_file.h"
#include "base/text.h"
#include "settings_json.h"

namespace ringside::rocprofsys {
namespace {

// Entries of the archive that rocprofiler-systems writes which are not settings.
bool is_bookkeeping(std::string_view key) {
  return contains({"cereal_class_version", "command_line", "environment"}, key);
}

std::size_t length_of_name(std::string_view text) {
  const auto is_letter = [](unsigned char letter) { return std::isalnum(letter) || letter == '_'; };
  return std::ranges::find_if_not(text, is_letter) - text.begin();
}

std::string setting_named_by(std::string_view key) {
  std::string name = upper_case(trim(key));
  std::ranges::replace(name, '-', '_');
  return name.substr(name.starts_with(kSettingPrefix) ? kSettingPrefix.size() : 0);
}

const Json* find_settings_object(const Json& root) {
  if (!root.is_object()) return nullptr;
  if (root.contains("settings")) return &root["settings"];
  for (const Json& tool : root) {
    if (tool.contains("settings")) return &tool["settings"];
    if (tool.contains("metadata") && tool["metadata"].contains("settings")) {
      return &tool["metadata"]["settings"];
    }
  }
  return nullptr;
}

class ConfigReader {
 public:
  ConfigReader(Settings& settings, const Words& command) : settings_(settings), command_(command) {}

  void read_all(std::string_view list, bool may_be_missing = false) {
    for (std::string name : split_at_any(list, ":;,")) {
      name = fill_in_keys(std::string(trim(name)), {settings_, command_});
      if (name.starts_with("~/")) name.replace(0, 1, variable("HOME"));
      const Path path = std::filesystem::absolute(name).lexically_normal();
      if (!seen_.insert(path).second) continue;
      if (access(path.c_str(), F_OK) == 0) {
        read(name);
      } else if (!may_be_missing) {
        tell_user(fmt::format("the settings in {} are ignored: {}", name, std::strerror(errno)));
      }
    }
  }

 private:
  void read(const Path& path) {
    const std::string extension = lower_case(path.extension().string());
    if (extension != ".json" && extension != ".xml") return read_text(path);
    const std::optional<std::string> bytes = read_file(path);
    if (!bytes) throw_errno("cannot read the settings in " + path.string());
    extension == ".json" ? read_json(*bytes, path) : read_xml(*bytes, path);
  }

  void take(std::string_view key, const std::string& value, const std::string& place) {
    const std::string name = setting_named_by(key);
    // A generated file names the default files, whether or not they exist.
    if (name == "CONFIG_FILE") return read_all(value, value.find("/.rocprof") != std::string::npos);
    settings_.set(name, {value, Origin::kFile, place});
  }

  void read_text(const Path& path) {
    std::map<std::string, std::string> variables;
    for (const auto& [line, place] : read_settings_lines(path)) {
      // The = may be left out.
      const std::size_t end =
          line.find('=') < line.find('#') ? line.find('=') : line.find_first_of(" \t");
      const std::string key(setting_value(std::string_view(line).substr(0, end)));
      if (end == std::string::npos || key.empty() || key.ends_with(':')) {
        throw std::runtime_error(place + ": expected NAME = VALUE");
      }
      const std::string value =
          substitute(setting_value(std::string_view(line).substr(end + 1)), variables, place);
      if (lower_case(key).starts_with("$env:")) {
        setenv(key.substr(key.find(':') + 1).c_str(), value.c_str(), 0);
      } else if (key.starts_with('$')) {
        variables[upper_case(key.substr(1))] = value;
      } else {
        take(key, value, place);
      }
    }
  }

  // $NAME, ${NAME} and $env:NAME. $env{NAME} and $cfg{NAME} are output keys, and stay.
  std::string substitute(std::string_view text, const std::map<std::string, std::string>& variables,
                         const std::string& place) const {
    std::string result;
    for (std::size_t at = 0; (at = text.find('$')) != std::string_view::npos;) {
      result += text.substr(0, at);
      text.remove_prefix(at);
      const bool is_environment = lower_case(text.substr(0, 5)) == "$env:";
      const bool has_braces = text.starts_with("${");
      const std::size_t first = is_environment ? 5 : has_braces ? 2 : 1;
      const std::string name(text.substr(first, length_of_name(text.substr(first))));
      const std::string_view whole = text.substr(0, first + name.size() + (has_braces ? 1 : 0));
      text.remove_prefix(whole.size());
      if (is_environment) {
        result += variable(name.c_str());
      } else if (name.empty() || text.starts_with('{')) {
        result += whole;
      } else if (const auto found = variables.find(upper_case(name)); found != variables.end()) {
        result += found->second;
      } else if (const Setting* setting = find_setting(setting_named_by(name))) {
        result += settings_.text(setting->name);
      } else {
        tell_user(
            fmt::format("{}: {} is not defined; the environment's is $env:{}", place, whole, name));
        result += whole;
      }
    }
    return result.append(text);
  }

  void read_json(const std::string& bytes, const std::string& place) try {
    const Json root = Json::parse(bytes, nullptr, true, true);
    const Json* entries = find_settings_object(root);
    if (entries == nullptr || !entries->is_object()) {
      throw std::runtime_error(place +
                               R"(: expected {"rocprofiler-systems": {"settings": {...}}})");
    }
    for (const auto& [key, entry] : entries->items()) {
      if (is_bookkeeping(key)) continue;
      const Json& value = entry.contains("value") ? entry["value"] : entry;
      if (value.is_structured()) {
        throw std::runtime_error(fmt::format("{}: {} needs one \"value\"", place, key));
      }
      take(key,
           value.is_string() ? value.get<std::string>()
           : value.is_null() ? ""
                             : value.dump(),
           place);
    }
  } catch (const Json::exception& error) {
    throw std::runtime_error(fmt::format("{} is not JSON: {}", place, error.what()));
  }

  void read_xml(const std::string& bytes, const std::string& place) {
    pugi::xml_document document;
    if (const auto result = document.load_buffer(bytes.data(), bytes.size()); !result) {
      throw std::runtime_error(
          fmt::format("{} is not XML: {} at byte {}", place, result.description(), result.offset));
    }
    const pugi::xml_node entries = document.find_node(
        [](const pugi::xml_node& node) { return std::string_view(node.name()) == "settings"; });
    if (!entries) throw std::runtime_error(place + " has no <settings>");
    for (const pugi::xml_node& entry : entries) {
      if (entry.type() != pugi::node_element || is_bookkeeping(entry.name())) continue;
      take(entry.name(), (entry.child("value") ? entry.child("value") : entry).text().get(), place);
    }
  }

  Settings& settings_;
  const Words& command_;
  std::set<Path> seen_;
};

std::string quoted_if_needed(const std::string& value) {
  return setting_value(" " + value) == value ? value : '"' + value + '"';
}

}  // namespace

void complete_settings(Settings& settings, const Words& command) {
  for (const char* name : {"CONFIG_FILE", "SUPPRESS_CONFIG"}) {
    const std::string value(variable(fmt::format("{}{}", kSettingPrefix, name).c_str()));
    settings.set(name, {value, Origin::kEnvironment, ""});
  }
  ConfigReader reader(settings, command);
  if (!settings.is_on("SUPPRESS_CONFIG")) {
    const bool is_named = settings.has("CONFIG_FILE");
    reader.read_all(
        is_named ? settings.text("CONFIG_FILE") : "~/.rocprof-sys.cfg:~/.rocprof-sys.json",
        !is_named);
  }
  // The environment is read last, since a file can set variables.
  settings.read_environment();
}

std::string config_text(const Settings& settings, std::string_view format, bool with_descriptions) {
  if (format == "json") {
    Json root;
    root["rocprofiler-systems"]["settings"] = settings_as_json(settings, with_descriptions);
    return json_text(root);
  }
  std::ostringstream text;
  pugi::xml_document document;
  pugi::xml_node entries = document.append_child("timemory_xml")
                               .append_child("rocprofiler-systems")
                               .append_child("settings");
  for (const Setting& setting : all_settings()) {
    if (!belongs_in_file(setting)) continue;
    const std::string name = std::string(kSettingPrefix) + setting.name;
    const std::string value = settings.text(setting.name);
    if (format == "xml") {
      pugi::xml_node entry = entries.append_child(name.c_str());
      if (with_descriptions) entry.append_child("description").text() = setting.description.c_str();
      entry.append_child("value").text() = value.c_str();
    } else {
      if (with_descriptions) text << "\n# " << setting.description << '\n';
      text << trim(fmt::format("{:35} = {}", name, quoted_if_needed(value))) << '\n';
    }
  }
  if (format == "xml") document.save(text, "  ");
  return text.str();
}

}  // namespace ringside::rocprofsys
