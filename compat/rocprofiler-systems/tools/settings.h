#pragma once

#include <map>
#include <optional>

#include "catalogue.h"

namespace ringside::rocprofsys {

using Words = std::vector<std::string>;

// In order of precedence, the lowest first.
enum class Origin { kFile, kPreset, kEnvironment, kFlag };

// ON, off, yes, 0 and the like.
std::optional<bool> parse_switch(std::string_view text);

Words split_at_any(std::string_view text, std::string_view separators);

bool contains(const Words& words, std::string_view word);

class Settings {
 public:
  struct Given {
    std::string value;
    Origin origin = Origin::kFile;
    // A flag, or FILE:LINE; empty for the environment.
    std::string place;
  };

  // The name has no prefix. An empty value stands for the usual one. Warns of an unknown name,
  // and throws for a value of the wrong type.
  void set(const std::string& name, Given given);
  // Takes each variable that begins with `prefix`.
  void read_environment(std::string_view prefix = kSettingPrefix);

  bool has(const std::string& name) const;
  std::string text(const std::string& name) const;
  bool is_on(const std::string& name) const { return parse_switch(text(name)).value_or(false); }
  double number(const std::string& name) const;
  // In lower case.
  Words list(const std::string& name) const;
  // Below 0 is quiet, and above 0 is verbose.
  int verbosity() const;
  const std::map<std::string, Given>& given() const { return given_; }

  // "PLACE: ROCPROFSYS_NAME"
  std::string describe(const std::string& name) const;
  void warn(const std::string& name, std::string_view message) const;
  void warn_of_unsupported() const;

 private:
  std::map<std::string, Given> given_;
};

}  // namespace ringside::rocprofsys
