#include "probe/ring_file.h"

#include <linux/magic.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/vfs.h>

#include <cerrno>
#include <cinttypes>

#include "abi/ring_names.h"
#include "base/environment.h"
#include "probe/ptrace_permission.h"

namespace ringside::probe {
namespace {

void create_directories(PathBuffer path) {
  for (char* slash = path.data(); (slash = std::strchr(slash + 1, '/')) != nullptr; *slash = '/') {
    *slash = '\0';
    mkdir(path.data(), 0700);
  }
  mkdir(path.data(), 0700);
}

// A write to a mapped page can block on a network file system, and fail with SIGBUS on one that is
// remote or copies on write.
bool is_safe_to_map(const PathBuffer& directory) {
  constexpr long kXfsMagic = 0x58465342;
  struct statfs status {};
  return statfs(directory.data(), &status) == 0 &&
         (status.f_type == TMPFS_MAGIC || status.f_type == EXT4_SUPER_MAGIC ||
          status.f_type == kXfsMagic || status.f_type == OVERLAYFS_SUPER_MAGIC);
}

constexpr std::size_t kRcclBegin = offsetof(Ring, rccl_operations);
constexpr std::size_t kApiBegin = offsetof(Ring, api);

// With its blocks reserved, a full disk cannot turn a write to the ring into SIGBUS.
bool reserve(const Descriptor& file, std::size_t begin, std::size_t end) {
  do {
    errno = posix_fallocate(file.get(), static_cast<off_t>(begin), static_cast<off_t>(end - begin));
  } while (errno == EINTR);
  return errno == 0;
}

Ring* map_new_file(const PathBuffer& path, const RingIdentity& identity) {
  const std::size_t size = ring_file_size(identity);
  const std::size_t before_hole = identity.vendor == Vendor::kRccl ? kApiBegin : kRcclBegin;
  rlimit limit{};
  if (getrlimit(RLIMIT_FSIZE, &limit) == 0 && limit.rlim_cur < size) {
    errno = EFBIG;  // Trying would raise SIGXFSZ.
    return nullptr;
  }
  const Descriptor file(open(path.data(), O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0600));
  if (!file) return nullptr;
  const auto map = [&](void* place, std::size_t length, int flags) {
    return mmap(place, length, PROT_READ | PROT_WRITE, MAP_SHARED | flags, file.get(), 0);
  };
  const bool reserved =
      reserve(file, 0, before_hole) && (size <= kApiBegin || reserve(file, kApiBegin, size));
  void* memory = reserved ? map(nullptr, size, 0) : MAP_FAILED;
  if (memory != MAP_FAILED) memory = map(memory, before_hole, MAP_FIXED | MAP_POPULATE);
  if (memory == MAP_FAILED) {
    const int error = errno;
    unlink(path.data());
    errno = error;
    return nullptr;
  }
  madvise(memory, size, MADV_DONTFORK);
  // The first write to a page costs as much as ten calls. Where no disk is involved, Linux 5.14 and
  // later can take that off the hot path.
  constexpr int kPopulateForWriting = 23;
  if (struct statfs status{}; fstatfs(file.get(), &status) == 0 && status.f_type == TMPFS_MAGIC) {
    madvise(memory, before_hole, kPopulateForWriting);
  }
  return static_cast<Ring*>(memory);
}

}  // namespace

Ring* RingFile::create_in(const PathBuffer& directory, const RingIdentity& identity) {
  path_ = make_path("%s/%d-%016" PRIx64 "%s", directory.data(), identity.pid, identity.process_id,
                    kRingSuffix.data());
  const PathBuffer unfinished = make_path("%s.new", path_.data());
  Ring* ring = map_new_file(unfinished, identity);
  if (ring == nullptr) return nullptr;
  ring->identity = identity;
  if (rename(unfinished.data(), path_.data()) == 0) return ring;
  const int error = errno;
  munmap(ring, ring_file_size(identity));
  unlink(unfinished.data());
  errno = error;
  return nullptr;
}

Ring* RingFile::create_alone(const RingIdentity& identity) {
  const JobName job = launcher_job_name();
  const std::string_view output = variable(kOutputVariable);
  const PathBuffer named = output.empty()
                               ? make_path("ringside-%s", job[0] != '\0' ? job.data() : "alone")
                               : make_path("%s", output.data());
  create_directories(named);
  if (realpath(named.data(), recording_.data()) == nullptr) return nullptr;
  const PathBuffer folder =
      make_path("%s/%s-%016" PRIx64, recording_.data(), identity.host.data(), identity.process_id);
  if (mkdir(folder.data(), 0700) != 0) return nullptr;
  if (is_safe_to_map(folder)) return create_in(folder, identity);

  const char* root = node_local_root();
  PathBuffer local =
      make_path("%s/%sXXXXXX", root != nullptr ? root : "/tmp", kRingDirectoryPrefix);
  Ring* ring = mkdtemp(local.data()) != nullptr ? create_in(local, identity) : nullptr;
  if (ring == nullptr) return nullptr;
  // One link lets `why` on this node read the ring; the other lets a sweep save it after SIGKILL.
  const PathBuffer destination = make_path("%s%s", folder.data(), std::strrchr(path_.data(), '/'));
  has_link_ = symlink(path_.data(), destination.data()) == 0;
  if (symlink(folder.data(), make_path("%s/%s", local.data(), kFolderLinkName).data()) == 0) {
    temporary_directory_ = local;
  }
  destination_ = destination;
  return ring;
}

Ring* RingFile::create(const RingIdentity& identity) {
  const char* directory = variable(kRingDirectoryVariable).data();
  if (*directory != '\0') {
    if (Ring* ring = create_in(make_path("%s", directory), identity)) {
      permit_tracing_by_agent(directory, has_library_that_permits_any_tracer());
      return ring;
    }
    // A launcher may have carried the variable to a node where no agent runs.
  }
  return create_alone(identity);
}

Ring* RingFile::create_in_memory(const RingIdentity& identity) {
  *this = {};
  const std::size_t size = ring_file_size(identity);
  void* memory = mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (memory == MAP_FAILED) return nullptr;
  madvise(memory, size, MADV_DONTFORK);
  auto* ring = static_cast<Ring*>(memory);
  ring->identity = identity;
  return ring;
}

bool RingFile::make_room_for_rccl() const {
  return reserve(Descriptor(open(path_.data(), O_RDWR | O_CLOEXEC)), kRcclBegin, kApiBegin);
}

void RingFile::deliver(const Ring& ring) const {
  if (destination_[0] == '\0') return;
  // An object store's mount may have neither links nor rename. It shows a file once that is closed.
  const PathBuffer unfinished = make_path("%s%s", destination_.data(), has_link_ ? ".new" : "");
  Descriptor file(open(unfinished.data(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600));
  if (!file) return;
  const auto size = static_cast<ssize_t>(ring_file_size(ring.identity));
  if (write(file.get(), &ring, size) != size || !file.close() ||
      (has_link_ && rename(unfinished.data(), destination_.data()) != 0)) {
    unlink(unfinished.data());
    return;
  }
  unlink(path_.data());
  if (temporary_directory_[0] == '\0') return;
  unlink(make_path("%s/%s", temporary_directory_.data(), kFolderLinkName).data());
  rmdir(temporary_directory_.data());
}

}  // namespace ringside::probe
