#pragma once

#include <regex.h>

#include <memory>
#include <stdexcept>
#include <string>

namespace ringside {

// An extended regular expression. std::regex can overflow the stack on a long name.
class Regex {
 public:
  // An empty one matches nothing. Throws std::runtime_error if it is not valid.
  explicit Regex(const std::string& pattern) {
    if (pattern.empty()) return;
    auto compiled = std::make_unique<regex_t>();
    if (regcomp(compiled.get(), pattern.c_str(), REG_EXTENDED | REG_NOSUB) != 0) {
      throw std::runtime_error(pattern + " is not a regular expression");
    }
    compiled_.reset(compiled.release());
  }

  bool is_empty() const { return compiled_ == nullptr; }
  bool is_found_in(const std::string& text) const {
    return !is_empty() && regexec(compiled_.get(), text.c_str(), 0, nullptr, 0) == 0;
  }

 private:
  struct Free {
    void operator()(regex_t* compiled) const {
      regfree(compiled);
      delete compiled;
    }
  };

  std::unique_ptr<regex_t, Free> compiled_;
};

}  // namespace ringside
