#include "import/input.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <zlib.h>

#include <cstring>

#include "base/text.h"
#include "import/rank_data.h"
#include "import/scan.h"

namespace ringside::importer {

Input::Input(Path path) : path_(std::move(path)), file_(gzopen(path_.c_str(), "rbe"), gzclose) {
  constexpr std::size_t kHeadSize = std::size_t{64} * 1024;
  struct stat status {};
  if (!file_ || stat(path_.c_str(), &status) != 0) throw std::runtime_error(std::strerror(errno));
  modified_ = plausible_time(static_cast<double>(status.st_mtim.tv_sec) * kSecond +
                             static_cast<double>(status.st_mtim.tv_nsec));
  stored_size_ = status.st_size;
  head_.resize(kHeadSize);
  head_.resize(read_file(head_.data(), head_.size()));
}

std::size_t Input::read_file(char* buffer, std::size_t size) {
  const std::size_t count = gzfread(buffer, 1, size, file_.get());
  int error = Z_OK;
  gzerror(file_.get(), &error);
  // What came before the damage is handed over first.
  if (count > 0 || error == Z_OK) return count;
  if (error == Z_ERRNO) throw std::runtime_error(std::strerror(errno));
  throw std::runtime_error(error == Z_BUF_ERROR ? "it is cut short"
                                                : "its compressed data is damaged");
}

std::size_t Input::read(char* buffer, std::size_t size) {
  if (head_read_ == head_.size()) return read_file(buffer, size);
  const std::size_t count = head_.copy(buffer, size, head_read_);
  head_read_ += count;
  return count;
}

std::string Input::read_all(std::size_t most_bytes) {
  constexpr std::size_t kStep = std::size_t{256} * 1024;
  std::string bytes;
  for (std::size_t count = 1; count > 0;) {
    const std::size_t size = bytes.size();
    if (std::max(size, stored_size_) > most_bytes) {
      throw std::runtime_error("it is larger than " + describe_bytes(most_bytes));
    }
    bytes.reserve(stored_size_ + kStep);
    bytes.resize(size + kStep);
    count = read(bytes.data() + size, kStep);
    bytes.resize(size + count);
  }
  return bytes;
}

int rank_in_name(const Path& path) {
  for (const Path& part : {path.filename(), path.parent_path().filename()}) {
    const std::string name = lower_case(part.native());
    const std::size_t word = name.rfind("rank");
    // A LoRA has a rank too.
    const std::string_view before = std::string_view(name).substr(0, word);
    if (word == std::string::npos || before.ends_with("lora") || before.ends_with("lora_")) {
      continue;
    }
    const std::size_t digits = std::min(name.find_first_not_of("_-.=", word + 4), name.size());
    int rank = -1;
    if (convert_field(std::string_view(name).substr(digits), rank) && is_rank(rank)) return rank;
  }
  return -1;
}

}  // namespace ringside::importer
