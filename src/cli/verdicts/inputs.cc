#include "cli/verdicts/inputs.h"

#include <unistd.h>

#include "agent/rings/recovery.h"
#include "base/sorting.h"
#include "base/text.h"
#include "storage/recording.h"

namespace ringside {
namespace {

void search_folder(const Path& folder, Inputs& inputs) {
  constexpr std::size_t kMostFiles = 1'000'000;
  if (is_recording(folder)) return inputs.recordings.push_back(folder);
  for (const std::string& name : list_directory(folder)) {
    std::error_code it_is_gone;
    const Path path = folder / name;
    if (is_regular_file(path, it_is_gone)) {
      inputs.files.push_back(path);
    } else if (is_directory(symlink_status(path, it_is_gone)) && !name.starts_with('.')) {
      search_folder(path, inputs);
    }
    if (inputs.files.size() > kMostFiles) {
      throw std::runtime_error("there are more than " + counted(kMostFiles, "file") + " to read");
    }
  }
}

}  // namespace

Inputs find_inputs(const std::vector<std::string>& paths) {
  // A file may be in the way of a recording.
  if (paths.size() == 1 && is_only_in_rings(paths[0])) return {{paths[0]}, {}};
  Inputs inputs;
  for (const std::string& path : paths) {
    std::error_code it_is_missing;
    if (std::filesystem::is_directory(path, it_is_missing)) {
      search_folder(path, inputs);
    } else if (access(path.c_str(), F_OK) == 0) {
      inputs.files.emplace_back(path);
    } else if (paths.size() > 1) {
      throw_errno("cannot open " + path);
    }
  }
  sort_unique(inputs.files);
  if (inputs.recordings.empty() && inputs.files.empty()) inputs.recordings.emplace_back(paths[0]);
  return inputs;
}

}  // namespace ringside
