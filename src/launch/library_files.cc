#include "launch/library_files.h"

#include <set>

#include "base/text.h"

namespace ringside {

std::string read_library_file(const Path& path) {
  const std::string text = read_text(path);
  std::set<std::string_view> names;
  std::string settings;
  for (std::string_view line : split(text, '\n')) {
    line = line.substr(0, line.find_first_of(std::string_view("\r\0", 2)));
    const std::size_t equals = line.find('=');
    if (equals == std::string_view::npos || !names.insert(line.substr(0, equals)).second) continue;
    settings.append(line).push_back('\0');
  }
  return settings;
}

}  // namespace ringside
