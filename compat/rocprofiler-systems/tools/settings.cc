#include "settings.h"

#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <cmath>
#include <stdexcept>

#include "base/text.h"

namespace ringside::rocprofsys {
namespace {

std::string describe_at(const std::string& place, const std::string& name) {
  return fmt::format("{}{}{}{}", place, place.empty() ? "" : ": ", kSettingPrefix, name);
}

std::optional<double> parse_finite(std::string_view text) {
  const std::optional<double> number = parse_number(text.substr(text.starts_with('+') ? 1 : 0));
  return number && std::isfinite(*number) ? number : std::nullopt;
}

// In one spelling, so that values can be compared.
std::string plain_value(std::string_view text) {
  if (const auto number = parse_finite(text)) return fmt::format("{}", *number);
  if (const auto on = parse_switch(text)) return *on ? "1" : "0";
  return lower_case(text);
}

void warn_of_unknown(const std::string& place, const std::string& name) {
  Words known;
  for (const Setting& setting : all_settings()) known.push_back(describe_at("", setting.name));
  tell_user(fmt::format("{} has no equivalent, and is ignored{}", describe_at(place, name),
                        suggestion_for(describe_at("", name), known)));
}

}  // namespace

std::optional<bool> parse_switch(std::string_view text) {
  const std::string word = lower_case(text);
  if (contains({"on", "true", "yes", "t", "y"}, word)) return true;
  if (contains({"off", "false", "no", "f", "n"}, word)) return false;
  const std::optional<int> number = parse_integer<int>(word);
  return number ? std::optional(*number != 0) : std::nullopt;
}

Words split_at_any(std::string_view text, std::string_view separators) {
  Words words;
  while (!text.empty()) {
    const std::size_t end = std::min(text.find_first_of(separators), text.size());
    if (end > 0) words.emplace_back(text.substr(0, end));
    text.remove_prefix(std::min(end + 1, text.size()));
  }
  return words;
}

bool contains(const Words& words, std::string_view word) {
  return std::ranges::find(words, word) != words.end();
}

void Settings::set(const std::string& name, Given given) {
  const Setting* setting = find_setting(name);
  if (setting == nullptr) return warn_of_unknown(given.place, name);
  std::string& value = given.value = trim(given.value);
  if (!value.empty() && setting->type != Type::kText) {
    const bool is_switch = setting->type == Type::kSwitch;
    if (is_switch ? !parse_switch(value) : !parse_finite(value)) {
      throw std::runtime_error(fmt::format("{}: {} is not {}", describe_at(given.place, name),
                                           value, is_switch ? "ON or OFF" : "a number"));
    }
    value = is_switch ? fmt::format("{}", parse_switch(value) == true) : plain_value(value);
  }
  const auto earlier = given_.find(setting->name);
  const bool is_former_name = name != setting->name;
  if (earlier != given_.end() && (earlier->second.origin > given.origin ||
                                  (is_former_name && earlier->second.origin == given.origin))) {
    return;
  }
  given_[setting->name] = std::move(given);
}

void Settings::read_environment(std::string_view prefix) {
  // ROCm's own modulefile and setup script set these, for its programs to find their files.
  const Words locations = {"ROOT", "PATH", "SCRIPT_PATH"};
  for (char** entry = environ; *entry != nullptr; ++entry) {
    const std::string_view text = *entry;
    const std::size_t equals = text.find('=');
    if (!text.starts_with(prefix) || equals == std::string_view::npos) continue;
    const std::string name(text.substr(prefix.size(), equals - prefix.size()));
    if (contains(locations, name)) continue;
    set(name, {std::string(text.substr(equals + 1)), Origin::kEnvironment, ""});
  }
}

bool Settings::has(const std::string& name) const {
  const auto found = given_.find(name);
  return found != given_.end() && !found->second.value.empty();
}

std::string Settings::text(const std::string& name) const {
  if (has(name)) return given_.at(name).value;
  // Asking for another format turns the trace off, unless a file or a preset does the asking.
  const auto is_asked_for = [&](const std::string& format) {
    return has(format) && given_.at(format).origin >= Origin::kEnvironment && is_on(format);
  };
  if (name == "TRACE" && (is_asked_for("PROFILE") || is_asked_for("USE_ROCPD"))) return "false";
  if (name == "PROFILE" && has("TRACE") && !is_on("TRACE") && !is_asked_for("USE_ROCPD")) {
    return "true";
  }
  if (name == "PROFILE" && is_asked_for("FLAT_PROFILE")) return "true";
  if (name == "USE_SAMPLING" && lower_case(text("MODE")) == "sampling") return "true";
  const Setting* setting = find_setting(name);
  return setting != nullptr ? setting->usual : "";
}

double Settings::number(const std::string& name) const {
  return parse_finite(text(name)).value_or(0);
}

Words Settings::list(const std::string& name) const {
  return split_at_any(lower_case(text(name)), " ,;\t\n");
}

int Settings::verbosity() const {
  const std::string level = lower_case(text("LOG_LEVEL"));
  if (number("VERBOSE") > 0 || is_on("DEBUG") || contains({"debug", "trace"}, level)) return 1;
  return number("VERBOSE") < 0 || contains({"warn", "error", "critical", "off"}, level) ? -1 : 0;
}

std::string Settings::describe(const std::string& name) const {
  return describe_at(has(name) ? given_.at(name).place : "", name);
}

void Settings::warn(const std::string& name, std::string_view message) const {
  tell_user(fmt::format("{}: {}", describe(name), message));
}

void Settings::warn_of_unsupported() const {
  for (const Setting& setting : all_settings()) {
    const std::string value = text(setting.name);
    if (setting.is_supported || plain_value(value) == plain_value(setting.usual)) continue;
    tell_user(fmt::format("{}={} has no equivalent, and is ignored{}{}", describe(setting.name),
                          value, setting.description.empty() ? "" : "; ", setting.description));
  }
}

}  // namespace ringside::rocprofsys
