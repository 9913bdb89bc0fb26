#pragma once

#include "base/environment.h"
#include "base/files.h"
#include "base/text.h"

namespace ringside::rocprofsys {

// The file that a word of a command names, here or else on the PATH; or an empty path.
inline Path find_named_file(const std::string& word) {
  std::error_code is_absent;
  if (std::filesystem::is_regular_file(word, is_absent)) return word;
  if (word.find('/') != std::string::npos) return {};
  for (const Path folder : split(variable("PATH"), ':')) {
    if (std::filesystem::is_regular_file(folder / word, is_absent)) return folder / word;
  }
  return {};
}

}  // namespace ringside::rocprofsys
