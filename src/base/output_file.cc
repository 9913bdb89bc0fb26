#include "base/output_file.h"

#include <fmt/format.h>
#include <linux/magic.h>
#include <sys/vfs.h>

#include <cerrno>
#include <csignal>
#include <fstream>

#include "base/machine.h"

namespace ringside {
namespace {

// A file that is removed unless it has been renamed.
class Draft {
 public:
  Draft(const Path& directory, mode_t mode)
      : path_(directory / fmt::format(".ringside-{:016x}", random_id())),
        file_(open(path_.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode)) {}
  Draft(const Draft&) = delete;
  Draft& operator=(const Draft&) = delete;
  ~Draft() { unlink(path_.c_str()); }

  explicit operator bool() const { return static_cast<bool>(file_); }
  const Path& path() const { return path_; }

  bool take_attributes_of(const struct stat& other) const {
    return fchown(file_.get(), other.st_uid, other.st_gid) == 0 &&
           fchmod(file_.get(), other.st_mode & ALLPERMS) == 0;
  }

 private:
  Path path_;
  Descriptor file_;
};

// Follows symbolic links, even to a file that does not exist. Returns nothing for a stream: a path
// that is not a regular file, or that names a descriptor.
std::optional<Path> file_behind(const Path& path) {
  constexpr int kMostLinks = 40;
  if (struct stat status{}; stat(path.c_str(), &status) == 0 && !S_ISREG(status.st_mode)) {
    return std::nullopt;
  }
  Path file = std::filesystem::absolute(path);
  for (int links = 0; links < kMostLinks; ++links) {
    struct statfs system {};
    if (statfs(file.parent_path().c_str(), &system) == 0 && system.f_type == PROC_SUPER_MAGIC) {
      break;
    }
    const Path next = read_link(file);
    if (next.empty()) return file;
    file = file.parent_path() / next;
  }
  return std::nullopt;
}

void write_opened(const Path& file, std::ios::openmode mode, const Path& shown_as,
                  const std::function<void(std::ostream&)>& write) {
  std::ofstream out(file, std::ios::binary | mode);
  if (out) {
    write(out);
    out.close();
  }
  if (!out) throw_errno("cannot write " + shown_as.string());
}

// For a file that cannot be replaced. Space is reserved first, so a full disk spares its content.
void copy_draft(const Draft& draft, const Path& file, const Path& shown_as) {
  const auto size = static_cast<off_t>(std::filesystem::file_size(draft.path()));
  const bool is_new = access(file.c_str(), F_OK) != 0;
  if (const Descriptor earlier(open(file.c_str(), O_WRONLY | O_CLOEXEC));
      earlier && fallocate(earlier.get(), FALLOC_FL_KEEP_SIZE, 0, size) != 0 &&
      (errno == ENOSPC || errno == EDQUOT)) {
    throw_errno("cannot write " + shown_as.string());
  }
  try {
    write_opened(file, std::ios::trunc, shown_as, [&](std::ostream& out) {
      std::ifstream in(draft.path(), std::ios::binary);
      if (size > 0 && (out << in.rdbuf()).tellp() != size) out.setstate(std::ios::badbit);
    });
  } catch (const std::system_error&) {
    if (is_new) unlink(file.c_str());
    throw;
  }
}

}  // namespace

void write_output(const Path& path, const std::function<void(std::ostream&)>& write) {
  // The shell has already emptied the file behind /dev/stdout, unless it was told to append.
  if (!file_behind(path)) return write_opened(path, std::ios::app, path, write);
  write_output_through_draft(
      path, [&](const Path& draft) { write_opened(draft, std::ios::trunc, path, write); });
}

void write_output_through_draft(const Path& path, const std::function<void(const Path&)>& write) {
  const std::optional<Path> file = file_behind(path);
  if (!file) throw std::runtime_error(path.string() + " is not a regular file");
  // A limit on the size of files then fails the write, and the draft is removed.
  std::signal(SIGXFSZ, SIG_IGN);
  struct stat earlier {};
  const bool exists = stat(file->c_str(), &earlier) == 0;
  if (access((exists ? *file : file->parent_path()).c_str(), W_OK) != 0) {
    throw_errno("cannot write " + path.string());
  }

  // An object store's mount may neither rename nor remove a draft. One that can change a file's
  // mode can do both.
  const bool may_rename = !is_served_from_user_space(file->parent_path()) ||
                          (exists && chmod(file->c_str(), earlier.st_mode & ALLPERMS) == 0);
  if (may_rename && earlier.st_nlink <= 1) {
    if (const Draft draft(file->parent_path(), exists ? 0600 : 0666); draft) {
      write(draft.path());
      // The file may be another user's, or a mount point, as in a container.
      if ((exists && !draft.take_attributes_of(earlier)) ||
          rename(draft.path().c_str(), file->c_str()) != 0) {
        copy_draft(draft, *file, path);
      }
      return;
    }
  }
  const Draft draft(std::filesystem::temp_directory_path(), 0600);
  if (!draft) throw_errno("cannot create " + draft.path().string());
  write(draft.path());
  copy_draft(draft, *file, path);
}

}  // namespace ringside
