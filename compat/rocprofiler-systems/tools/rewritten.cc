#include <fcntl.h>

#include "base/embedded_settings.h"
#include "program_path.h"
#include "tools.h"

namespace ringside::rocprofsys {

void adopt_rewritten_files(const Words& command) {
  for (const std::string& word : command) {
    const Descriptor file(open(find_named_file(word).c_str(), O_RDONLY | O_CLOEXEC));
    const std::string settings = read_embedded_settings(file.get());
    for (const std::string_view entry : split(settings, '\0')) {
      const std::string name(entry.substr(0, entry.find('=')));
      // Ringside reads its own from each file, since they hold only for that file.
      if (name.starts_with("RINGSIDE_") || name.size() == entry.size()) continue;
      setenv(name.c_str(), std::string(entry.substr(name.size() + 1)).c_str(), 0);
    }
    if (!settings.empty()) setenv("RINGSIDE_EMBEDDED_FUNCTIONS", "1", 0);
  }
}

}  // namespace ringside::rocprofsys
