// The syntax of rocprofiler-systems' tools: a flag takes all words up to the next flag, and -PT is
// -P -T. CLI11 would stop at an unknown flag, and not tell which values are that flag's.
#pragma once

#include "settings.h"

namespace ringside::rocprofsys {

struct Flag {
  // Empty for words before the first flag.
  std::string name;
  Words values;

  // `names` is separated by spaces.
  bool is(std::string_view names) const { return contains(split_at_any(names, " "), name); }
  // On without a value. Throws unless its value is like ON or OFF.
  bool is_on() const;
  // Throws unless it has so many values.
  const Words& expect(std::size_t least, std::size_t most) const;
};

struct CommandLine {
  Words flag_words;
  Words command;
  // Whether the first word starts with a dash, as a lone -- does too.
  bool has_flags;
};

// Flags end at --. If the first word is no flag, all the words are the command.
CommandLine split_at_command(const Words& arguments);

std::vector<Flag> parse_flags(const Words& words);

// The last flag that has one of the names, or null.
const Flag* find_flag(const std::vector<Flag>& flags, std::string_view names);

void warn_of_unknown_flag(const Flag& flag, const Words& known);

// Prints `help` or the version if a flag asks for it.
bool answer_help(const std::vector<Flag>& flags, std::string_view tool, std::string_view help);

void print(std::string_view text);

}  // namespace ringside::rocprofsys
