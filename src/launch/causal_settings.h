#pragma once

#include <cstdint>
#include <vector>

#include "base/regex.h"

namespace ringside {

struct CausalSettings {
  bool is_by_line = false;
  bool is_whole_run = false;
  // In percent. It is not empty.
  std::vector<std::uint32_t> speedups;
  // As CodePatterns takes them.
  std::vector<std::string> only;
  std::vector<std::string> without;
};

// Regular expressions for parts of the code.
struct CodePatterns {
  // Each is `function:REGEX`, `source:REGEX` or `module:REGEX`. Throws for anything else.
  explicit CodePatterns(const std::vector<std::string>& texts) {
    for (const std::string& text : texts) {
      const std::string kind = text.substr(0, text.find(':') + 1);
      std::vector<Regex>* list = kind == "function:" ? &functions
                                 : kind == "source:" ? &sources
                                 : kind == "module:" ? &modules
                                                     : nullptr;
      if (list == nullptr) {
        throw std::runtime_error(text + " does not begin with function:, source: or module:");
      }
      list->emplace_back(text.substr(kind.size()));
    }
  }

  std::vector<Regex> functions;
  // They are matched with FILE, and with FILE:LINE.
  std::vector<Regex> sources;
  std::vector<Regex> modules;
};

}  // namespace ringside
