
#include "cli/settings.h"
#include "cli/shell_help.h"

namespace ringside {
namespace {

std::string matching(const std::vector<std::string>& candidates, std::string_view typed,
                     std::string_view before = "") {
  std::string answer = "words\n";
  for (const std::string& candidate : candidates) {
    if (candidate.starts_with(typed)) answer.append(before).append(candidate).push_back('\n');
  }
  return answer;
}

std::vector<std::string> flags_of(const CLI::App& command) {
  std::vector<std::string> flags;
  for (const CLI::Option* option : command.get_options()) {
    for (const std::string& name : option->get_lnames()) flags.push_back("--" + name);
  }
  return flags;
}

std::string values_of(CLI::Option& option, std::string_view typed) {
  const std::string type = option.get_type_name();
  if (type == "FILE" || type == "PATH") return "files\n";
  if (type == "DIR" || type == "DIRS" || type == "OTHER") return "directories\n";
  const std::size_t last_item = type == "LIST" ? typed.rfind(',') + 1 : 0;
  return matching(choices_of(option), typed.substr(last_item), typed.substr(0, last_item));
}

CLI::Option* option_with_value(CLI::App& command, const std::string& word) {
  CLI::Option* option = word.starts_with('-') ? command.get_option_no_throw(word) : nullptr;
  return option != nullptr && option->get_items_expected() > 0 ? option : nullptr;
}

std::string complete_arguments(CLI::App& command, const std::vector<std::string>& words) {
  const bool takes_job = command.get_name() == "run";
  const std::string& typed = words.back();
  CLI::Option* awaited = nullptr;
  for (std::size_t index = 1; index + 1 < words.size(); ++index) {
    const std::string& word = words[index];
    // Bash makes three words of --flag=value.
    if (word == "=") continue;
    if (takes_job && awaited == nullptr && (word == "--" || !word.starts_with('-'))) {
      return word == "--" && index + 2 == words.size() ? "commands\n" : "files\n";
    }
    awaited = awaited == nullptr ? option_with_value(command, word) : nullptr;
  }
  if (awaited != nullptr) return values_of(*awaited, typed == "=" ? "" : typed);
  const std::size_t equals = typed.find('=');
  if (CLI::Option* option = option_with_value(command, typed.substr(0, equals));
      option != nullptr && equals != std::string::npos) {
    return values_of(*option, typed.substr(equals + 1));
  }
  if (typed.starts_with('-')) return matching(flags_of(command), typed);
  if (takes_job) return "commands\n";
  for (CLI::Option* option : command.get_options()) {
    if (option->get_positional()) return values_of(*option, typed);
  }
  return matching(flags_of(command), typed);
}

}  // namespace

std::string completions(CLI::App& app, std::vector<std::string> words) {
  if (words.empty()) words.emplace_back();
  std::vector<std::string> names;
  for (CLI::App* command : app.get_subcommands({})) {
    if (words.size() > 1 && command->get_name() == words[0]) {
      return complete_arguments(*command, words);
    }
    names.push_back(command->get_name());
  }
  if (words.size() > 1) return "words\n";
  return matching(words[0].starts_with('-') ? flags_of(app) : names, words[0]);
}

}  // namespace ringside
