#include "base/files.h"

#include <dirent.h>
#include <fcntl.h>
#include <linux/magic.h>
#include <sys/stat.h>
#include <sys/vfs.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <system_error>

namespace ringside {

void throw_errno(const std::string& what) {
  throw std::system_error(errno, std::generic_category(), what);
}

std::optional<std::string> read_file(const Path& path) {
  constexpr off_t kLargestFile = off_t{1} << 30;
  // Without O_NONBLOCK, opening a FIFO would wait for a writer.
  const Descriptor file(open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK));
  struct stat status {};
  if (!file || fstat(file.get(), &status) != 0) return std::nullopt;
  if (!S_ISREG(status.st_mode) || status.st_size > kLargestFile) {
    errno = S_ISREG(status.st_mode) ? EFBIG : S_ISDIR(status.st_mode) ? EISDIR : EINVAL;
    return std::nullopt;
  }
  std::string bytes;
  bytes.reserve(status.st_size);
  std::array<char, 65536> buffer;
  for (;;) {
    const ssize_t size = read(file.get(), buffer.data(), buffer.size());
    if (size == 0) return bytes;
    if (size > 0) bytes.append(buffer.data(), size);
    if (size < 0 && errno != EINTR) return std::nullopt;
  }
}

std::string read_text(const Path& path) { return read_file(path).value_or(""); }

Path read_link(const Path& path) {
  std::error_code ignored;
  return std::filesystem::read_symlink(path, ignored);
}

void remove_tree(const Path& path) {
  std::error_code ignored;
  std::filesystem::remove_all(path, ignored);
}

bool write_all(int descriptor, std::string_view bytes) {
  while (!bytes.empty()) {
    const ssize_t size = write(descriptor, bytes.data(), bytes.size());
    if (size > 0) bytes.remove_prefix(size);
    if (size < 0 && errno != EINTR) return false;
  }
  return true;
}

Descriptor create_private_file(const Path& path) {
  return Descriptor(open(path.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600));
}

bool write_private_file(const Path& path, std::string_view bytes) {
  Descriptor file = create_private_file(path);
  if (!file) return false;
  if (write_all(file.get(), bytes) && file.close()) return true;
  const int error = errno;
  file = {};
  unlink(path.c_str());
  errno = error;
  return false;
}

void create_private_directory(const Path& path) {
  std::error_code reported_by_mkdir;
  std::filesystem::create_directories(path.parent_path(), reported_by_mkdir);
  if (mkdir(path.c_str(), 0700) != 0 && errno != EEXIST) {
    throw_errno("cannot create " + path.string());
  }
}

bool is_served_from_user_space(const Path& path) {
  constexpr long kFuseMagic = 0x65735546;
  struct statfs status {};
  return statfs(path.c_str(), &status) == 0 &&
         (status.f_type == kFuseMagic || status.f_type == V9FS_MAGIC);
}

std::vector<std::string> list_directory(const Path& path) {
  std::vector<std::string> names;
  DIR* directory = opendir(path.c_str());
  if (directory == nullptr) return names;
  while (const dirent* entry = readdir(directory)) {
    const std::string_view name = entry->d_name;
    if (name != "." && name != "..") names.emplace_back(name);
  }
  closedir(directory);
  std::sort(names.begin(), names.end());
  return names;
}

}  // namespace ringside
