// Files that are sequences of segments.
#pragma once

#include <functional>

#include "support/files.h"

namespace ringside {

struct Replay {
  std::size_t segments = 0;
  // The file ends inside a segment, as it also does while that is being written.
  bool cut_short = false;
  std::string damage;

  bool is_whole() const { return !cut_short && damage.empty(); }
  // As a sentence.
  std::string describe_problem(const Path& file) const;
};

// Calls `visit(content, size in the file)` for each segment up to the first damaged one, holding
// one at a time. `visit` may throw DamagedData too. Throws NewerFormat.
Replay replay_file(const Path& path,
                   const std::function<void(std::string_view, std::size_t)>& visit);

// Creates the file if need be. Throws std::system_error, having left the file as it was.
void append_segment(const Path& path, std::string_view content);

// The numbers N of the files PREFIXN, in rising order.
std::vector<std::uint64_t> numbered_files(const Path& folder, std::string_view prefix);
Path numbered_file(const Path& folder, std::string_view prefix, std::uint64_t number);

}  // namespace ringside
