// Files that are sequences of segments.
//
// An object store cannot add to a file. There such a file is a directory of parts, each one segment
// and named SERIAL-OFFSET. A later part takes the place of all earlier ones from its offset on.
#pragma once

#include <functional>

#include "base/files.h"

namespace ringside {

struct Replay {
  std::size_t segments = 0;
  std::uint64_t bytes = 0;
  // The file ends inside a segment, as it also does while that is being written, or before the size
  // that it once had.
  bool cut_short = false;
  // The errno with which the file or a part failed to open, or 0.
  int open_error = 0;
  std::string damage;

  bool is_whole() const { return !cut_short && damage.empty(); }
  // A sentence that names `file` relative to the recording.
  std::string describe_problem(const Path& folder, const Path& file) const;
};

using SegmentVisitor = std::function<void(std::string_view content, std::size_t size_in_file)>;

// Visits each segment up to the first damaged one, holding one at a time. `written` is a size that
// the file is known to have reached. `visit` may throw DamagedData too. Throws NewerFormat.
Replay replay_file(const Path& path, const SegmentVisitor& visit, std::uint64_t written = 0);

// The content of the last intact segment, or "". Throws NewerFormat.
std::string last_segment(const Path& path);

// The size of a file, or of the files in a directory. 0 if it does not exist.
std::uint64_t stored_size(const Path& path);

// Creates the file if need be, and returns the bytes added. Throws std::system_error, having left
// the file as it was.
std::size_t append_segment(const Path& path, std::string_view content);

// Adds segments to a file in an agent's folder, on any file system.
class SegmentWriter {
 public:
  // Anything in the file beyond `size` is discarded. Touches nothing until the first segment.
  explicit SegmentWriter(Path path, std::uint64_t size = 0) : path_(std::move(path)), size_(size) {}

  // Throws std::system_error. A later call can succeed.
  void append(std::string_view content);
  // The bytes written so far, even if somebody has removed the file since.
  std::uint64_t size() const { return size_; }

 private:
  void open();

  Path path_;
  std::uint64_t size_;
  bool is_open_ = false;
  // 0 where the file is not in parts.
  std::uint64_t next_part_ = 0;
};

// The numbers N of the files PREFIXN, in rising order.
std::vector<std::uint64_t> numbered_files(const Path& folder, std::string_view prefix);
Path numbered_file(const Path& folder, std::string_view prefix, std::uint64_t number);

}  // namespace ringside
