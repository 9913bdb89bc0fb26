#pragma once

#include <memory>
#include <string>

#include "base/clock.h"
#include "base/files.h"

struct gzFile_s;  // NOLINT(readability-identifier-naming): zlib's name.

namespace ringside::importer {

// A file's bytes, unpacked if it is gzipped. All methods throw std::runtime_error.
class Input {
 public:
  explicit Input(Path path);

  const Path& path() const { return path_; }
  Nanoseconds modified() const { return modified_; }
  // Its first bytes, which read() still gives.
  std::string_view head() const { return head_; }
  // Returns 0 at the end.
  std::size_t read(char* buffer, std::size_t size);
  std::string read_all(std::size_t most_bytes);

 private:
  std::size_t read_file(char* buffer, std::size_t size);

  Path path_;
  std::unique_ptr<gzFile_s, int (*)(gzFile_s*)> file_;
  Nanoseconds modified_ = 0;
  std::uint64_t stored_size_ = 0;
  std::string head_;
  std::size_t head_read_ = 0;
};

// The number after "rank" in the name of the file or its folder, or -1.
int rank_in_name(const Path& path);

}  // namespace ringside::importer
