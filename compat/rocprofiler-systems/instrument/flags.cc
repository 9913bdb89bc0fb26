#include "flags.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <array>

#include "base/regex.h"
#include "base/settings_file.h"
#include "base/text.h"

namespace ringside::rocprofsys {
namespace {

struct KnownFlag {
  std::string_view name;
  std::string_view short_name;
  // In brackets if they are optional, and with dots if there may be several.
  std::string_view values;
  std::string_view help;
};

constexpr auto kInstrumentFlags = std::to_array<KnownFlag>({
    {"--help", "-h", "", "Print this"},
    {"--version", "", "", "Print the version"},
    {"--verbose", "-v", "[LEVEL]", "From 2, say why each function is chosen"},
    {"--output", "-o", "[FILE]", "Write a copy for rocprof-sys-run to trace, and run nothing"},
    {"--mode", "-M", "trace|sampling", "sampling traces no function"},
    {"--command", "-c", "TEXT", "In place of -- COMMAND"},
    {"--env", "", "NAME=VALUE...", "Defaults for the environment, which a copy keeps"},
    {"--config", "-C", "FILE...", "The same, from files of settings"},
    {"--function-include", "-I", "REGEX...", "Trace these, whatever their size"},
    {"--function-exclude", "-E", "REGEX...", "Never trace these"},
    {"--function-restrict", "-R", "REGEX...", "Trace only these, whatever their size"},
    {"--caller-include", "", "REGEX...", "Trace the functions that call these"},
    {"--module-include", "-MI", "REGEX...", "As -I, for libraries and source files"},
    {"--module-exclude", "-ME", "REGEX...", "As -E"},
    {"--module-restrict", "-MR", "REGEX...", "As -R"},
    {"--min-instructions", "-i", "N", "Trace functions of this size or more. Without it: 1024"},
    {"--min-address-range", "-r", "BYTES", "The same, at four bytes to an instruction"},
    {"--min-instructions-loop", "", "N", "A smaller size for functions that have a loop"},
    {"--min-address-range-loop", "", "BYTES", "The same"},
    {"--print-available", "", "FORM", "List all functions: functions, modules or pair"},
    {"--print-instrumented", "", "FORM", "List those that are traced"},
    {"--print-excluded", "", "FORM", "List the others"},
    {"--dump-info", "", "", "Write those three lists to files"},
    {"--print-dir", "", "DIR", "Where"},
    {"--print-format", "", "txt|json...", "In which formats"},
    {"--simulate", "", "[BOOL]", "Only make the lists"},
});

// Ringside's way of patching makes these needless.
constexpr std::string_view kNeedlessFlags =
    "-e --error --debug --log --log-file -f --force --prefer -L --library -m --main-function --mpi "
    "--all-functions --traps --loop-traps --allow-overlapping --parse-all-modules -b --batch-size "
    "--dyninst-rt --dyninst-options --internal-library-deps --print-overlapping";
constexpr std::string_view kIgnoredFlags =
    "--label -l --instrument-loops --coverage --print-coverage --dynamic-callsites --linkage "
    "--visibility --instruction-exclude --load --load-instr --init-functions --fini-functions "
    "--internal-function-include --internal-module-include --internal-library-append "
    "--internal-library-remove --print-instructions";

bool is_among(std::string_view list, std::string_view word) {
  return std::ranges::count(split(list, ' '), word) > 0;
}

// Returns its long name.
std::string recognise(const std::string& word) {
  std::vector<std::string> names;
  for (const KnownFlag& flag : kInstrumentFlags) {
    if (word == flag.name || word == flag.short_name) return std::string(flag.name);
    names.emplace_back(flag.name);
  }
  if (is_among(kIgnoredFlags, word)) {
    tell_user(word + " has no equivalent, and is ignored");
  } else if (!is_among(kNeedlessFlags, word)) {
    throw std::runtime_error(fmt::format("{} is no flag of rocprof-sys-instrument{}", word,
                                         suggestion_for(word, names)));
  }
  return word;
}

}  // namespace

InstrumentFlags::InstrumentFlags(const Values& words) {
  Values* current = &command;
  for (auto word = words.begin(); word != words.end(); ++word) {
    if (*word == "--" || (word == words.begin() && !word->starts_with('-'))) {
      command.assign(*word == "--" ? word + 1 : word, words.end());
      break;
    }
    if (!word->starts_with('-') || parse_number(*word)) {
      current->push_back(*word);
      continue;
    }
    const std::size_t equals = word->find('=');
    current = &given_[recognise(word->substr(0, equals))];
    if (equals != std::string::npos) current->push_back(word->substr(equals + 1));
  }
  for (const KnownFlag& flag : kInstrumentFlags) {
    const auto given = given_.find(std::string(flag.name));
    if (given == given_.end()) continue;
    const std::size_t least = flag.values.empty() || flag.values.starts_with('[') ? 0 : 1;
    const std::size_t most = flag.values.ends_with("...") ? SIZE_MAX : flag.values.empty() ? 0 : 1;
    if (given->second.size() >= least && given->second.size() <= most) continue;
    throw std::runtime_error(fmt::format("{} takes {}, and -- goes before the command", flag.name,
                                         most == 0 ? "no value" : flag.values));
  }
  if (!command.empty()) return;
  const std::string text = value("--command");
  for (const std::string_view word : split(text, ' ')) command.emplace_back(word);
}

std::string InstrumentFlags::value(const std::string& flag) const {
  const Values all = values(flag);
  return all.empty() ? "" : all[0];
}

bool InstrumentFlags::is_on(const std::string& flag) const {
  return has(flag) && !is_among("0 off false no n f", lower_case(value(flag)));
}

std::string InstrumentFlags::pattern(const std::string& flag) const {
  for (const std::string& each : values(flag)) Regex{each};
  return fmt::format("{}", fmt::join(values(flag), "|"));
}

std::uint32_t InstrumentFlags::size(const std::string& in_instructions, const std::string& in_bytes,
                                    std::uint32_t otherwise) const {
  const auto number = [&](const std::string& flag) {
    const auto parsed = has(flag) ? parse_integer<std::uint32_t>(value(flag)) : 0;
    if (!parsed) throw std::runtime_error(fmt::format("{}: {} is no size", flag, value(flag)));
    return *parsed;
  };
  if (!has(in_instructions) && !has(in_bytes)) return otherwise;
  return std::max({number(in_instructions), number(in_bytes) / 4, 1U});
}

FunctionChoice InstrumentFlags::choice() const {
  constexpr std::uint32_t kUsualSize = 1024;
  FunctionChoice choice;
  if (value("--mode") == "sampling") return choice;
  if (has("--mode") && value("--mode") != "trace") {
    throw std::runtime_error(fmt::format("--mode: {} is not trace or sampling", value("--mode")));
  }
  // The program's own region stands for main.
  const std::string excluded = pattern("--function-exclude");
  choice.skipped_names = excluded.empty() ? "^(main|_start)$" : "^(main|_start)$|" + excluded;
  choice.skipped_modules = pattern("--module-exclude");
  if (has("--function-restrict")) {
    choice.names = pattern("--function-restrict");
    choice.modules = pattern("--module-restrict");
  } else if (has("--module-restrict")) {
    choice.all_in = pattern("--module-restrict");
  } else {
    choice.names = pattern("--function-include");
    choice.all_in = pattern("--module-include");
    choice.callers_of = pattern("--caller-include");
    choice.least_instructions = size("--min-instructions", "--min-address-range", kUsualSize);
    choice.least_instructions_with_loop =
        size("--min-instructions-loop", "--min-address-range-loop", 0);
  }
  return choice;
}

InstrumentFlags::Values InstrumentFlags::environment() const {
  Values entries = values("--env");
  for (const std::string& entry : entries) {
    if (entry.find('=') != std::string::npos) continue;
    throw std::runtime_error(fmt::format("--env: {} is not NAME=VALUE", entry));
  }
  if (value("--mode") == "sampling") entries.emplace_back("ROCPROFSYS_MODE=sampling");
  for (const std::string& file : values("--config")) {
    for (const auto& [line, place] : read_settings_lines(file)) {
      const std::size_t equals = line.find('=');
      if (equals == std::string::npos) {
        throw std::runtime_error(place + ": this is not NAME = VALUE");
      }
      entries.push_back(fmt::format("{}={}", trim(std::string_view(line).substr(0, equals)),
                                    setting_value(std::string_view(line).substr(equals + 1))));
    }
  }
  return entries;
}

std::string instrument_help() {
  std::string text =
      "Usage: rocprof-sys-instrument [FLAGS] -- COMMAND [ARGUMENTS...]\n\n"
      "Ringside's stand-in. It traces a program's functions, as `ringside run --functions` "
      "does.\n\n";
  for (const auto& [name, short_name, values, help] : kInstrumentFlags) {
    text += fmt::format(
        "  {:<40}{}\n",
        fmt::format("{}{}{} {}", short_name, short_name.empty() ? "" : ", ", name, values), help);
  }
  return text;
}

std::map<std::string, std::string> settings_of(const FunctionChoice& choice) {
  std::map<std::string, std::string> settings;
  FunctionChoice::patterns(choice, [&](const char* name, const std::string& pattern) {
    if (!pattern.empty()) settings[name] = pattern;
  });
  FunctionChoice::sizes(choice, [&](const char* name, std::uint32_t size) {
    if (size != 0) settings[name] = std::to_string(size);
  });
  return settings;
}

}  // namespace ringside::rocprofsys
