// The command line of rocprof-sys-instrument, where a flag takes all words up to the next flag.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "base/types/function_choice.h"

namespace ringside::rocprofsys {

class InstrumentFlags {
 public:
  using Values = std::vector<std::string>;

  // Throws std::runtime_error for a flag that is unknown, or has the wrong number of values.
  explicit InstrumentFlags(const Values& words);

  // By their long names.
  bool has(const std::string& flag) const { return given_.contains(flag); }
  bool is_on(const std::string& flag) const;
  Values values(const std::string& flag) const { return has(flag) ? given_.at(flag) : Values(); }
  std::string value(const std::string& flag) const;

  // What to choose, by Ringside's settings. Throws if a value is wrong.
  FunctionChoice choice() const;
  // NAME=VALUE
  Values environment() const;

  Values command;

 private:
  std::string pattern(const std::string& flag) const;
  std::uint32_t size(const std::string& in_instructions, const std::string& in_bytes,
                     std::uint32_t otherwise) const;

  std::map<std::string, Values> given_;
};

std::string instrument_help();

// The settings that make the choice, as Ringside's flags are named.
std::map<std::string, std::string> settings_of(const FunctionChoice& choice);

}  // namespace ringside::rocprofsys
