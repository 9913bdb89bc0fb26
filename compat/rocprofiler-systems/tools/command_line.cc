#include "command_line.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

#include "base/files.h"
#include "base/text.h"

namespace ringside::rocprofsys {

bool Flag::is_on() const {
  const std::optional<bool> on = expect(0, 1).empty() ? true : parse_switch(values[0]);
  if (!on) throw std::runtime_error(fmt::format("{}: {} is not ON or OFF", name, values[0]));
  return *on;
}

const Words& Flag::expect(std::size_t least, std::size_t most) const {
  if (values.size() < least) throw std::runtime_error(name + " needs a value");
  if (values.size() > most) {
    throw std::runtime_error(fmt::format("{} takes at most {}, but has {}", name,
                                         counted(most, "value"), fmt::join(values, " ")));
  }
  return values;
}

CommandLine split_at_command(const Words& arguments) {
  if (arguments.empty() || !arguments[0].starts_with('-')) return {{}, arguments, false};
  const auto end = std::ranges::find(arguments, "--");
  return {Words(arguments.begin(), end),
          Words(end == arguments.end() ? end : end + 1, arguments.end()), true};
}

std::vector<Flag> parse_flags(const Words& words) {
  std::vector<Flag> flags;
  for (const std::string& word : words) {
    if (word.size() < 2 || word[0] != '-' || parse_number(word)) {
      (flags.empty() ? flags.emplace_back() : flags.back()).values.push_back(word);
      continue;
    }
    const std::size_t equals = word.find('=');
    const std::string name = word.substr(0, equals);
    if (name.starts_with("--") || name.size() < 2) {
      flags.push_back({name, {}});
    } else {
      for (const char letter : name.substr(1)) flags.push_back({{'-', letter}, {}});
    }
    if (equals != std::string::npos) flags.back().values.push_back(word.substr(equals + 1));
  }
  return flags;
}

const Flag* find_flag(const std::vector<Flag>& flags, std::string_view names) {
  const auto found =
      std::find_if(flags.rbegin(), flags.rend(), [&](const Flag& flag) { return flag.is(names); });
  return found != flags.rend() ? &*found : nullptr;
}

void warn_of_unknown_flag(const Flag& flag, const Words& known) {
  tell_user(fmt::format("{} has no equivalent, and is ignored{}", flag.name,
                        flag.name.size() > 2 ? suggestion_for(flag.name, known) : ""));
}

bool answer_help(const std::vector<Flag>& flags, std::string_view tool, std::string_view help) {
  for (const Flag& flag : flags) {
    if (!flag.is("-h -? --help --version")) continue;
    print(flag.is("--version")
              ? fmt::format("{} v" ROCPROFSYS_VERSION " (Ringside " RINGSIDE_VERSION ")\n", tool)
              : fmt::format("Usage: {} {}", tool, help));
    return true;
  }
  return false;
}

void print(std::string_view text) {
  if (!write_all(STDOUT_FILENO, text)) throw_errno("cannot write to standard output");
}

}  // namespace ringside::rocprofsys
