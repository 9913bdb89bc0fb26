#include "inspect/stacks/system_calls.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <linux/futex.h>
#include <poll.h>
#include <sys/select.h>
#include <sys/syscall.h>

#include <climits>

#include "inspect/stacks/descriptors.h"

namespace ringside {
namespace {

constexpr std::uint64_t kMostDescriptorsPolled = 4096;

std::vector<int> polled_descriptors(const BlockedThread& thread, const ProcessMemory& memory) {
  std::vector<pollfd> entries(std::min(thread.arguments[1], kMostDescriptorsPolled));
  memory.read(thread.arguments[0], entries.data(), entries.size() * sizeof(pollfd));
  std::vector<int> descriptors;
  for (const pollfd& entry : entries) {
    if ((entry.events & POLLIN) != 0) descriptors.push_back(entry.fd);
  }
  return descriptors;
}

std::vector<int> selected_descriptors(const BlockedThread& thread, const ProcessMemory& memory) {
  fd_set readers{};
  const std::size_t count =
      std::min<std::size_t>(static_cast<unsigned>(thread.arguments[0]), FD_SETSIZE);
  memory.read(thread.arguments[1], &readers, (count + 7) / 8);
  std::vector<int> descriptors;
  for (int descriptor = 0; descriptor < static_cast<int>(count); ++descriptor) {
    if (FD_ISSET(descriptor, &readers)) descriptors.push_back(descriptor);
  }
  return descriptors;
}

std::optional<Nanoseconds> read_time(const ProcessMemory& memory, std::uint64_t address,
                                     Nanoseconds unit) {
  timespec time{};
  if (memory.read(address, &time, sizeof time) != sizeof time || time.tv_sec > INT32_MAX) {
    return std::nullopt;
  }
  return time.tv_sec * kSecond + time.tv_nsec * unit;
}

// For a call whose first argument is a descriptor.
const char* verb_on_descriptor(long call) {
  switch (call) {
    case SYS_read:
    case SYS_readv:
    case SYS_pread64:
    case SYS_preadv:
    case SYS_recvfrom:
    case SYS_recvmsg:
    case SYS_getdents64: return "reading";
    case SYS_write:
    case SYS_writev:
    case SYS_pwrite64:
    case SYS_pwritev:
    case SYS_sendto:
    case SYS_sendmsg:
    case SYS_sendfile:
    case SYS_fsync:
    case SYS_fdatasync: return "writing to";
    case SYS_flock:
    case SYS_fcntl: return "locking";
    case SYS_connect: return "opening";
    default: return nullptr;
  }
}

// For a call whose first arguments are a directory and a path.
const char* verb_on_path(long call) {
  switch (call) {
    case SYS_openat: return "opening";
    case SYS_newfstatat:
    case SYS_statx:
    case SYS_faccessat:
    case SYS_readlinkat: return "looking up";
    case SYS_mkdirat:
    case SYS_unlinkat:
    case SYS_renameat2: return "changing";
    default: return nullptr;
  }
}

}  // namespace

std::vector<int> awaited_descriptors(long call, const BlockedThread& thread,
                                     const ProcessMemory& memory) {
  // Only older architectures have the first three.
  switch (call) {
#ifdef SYS_poll
    case SYS_poll: return polled_descriptors(thread, memory);
    case SYS_select: return selected_descriptors(thread, memory);
    case SYS_epoll_wait:
#endif
#ifdef SYS_epoll_pwait2
    case SYS_epoll_pwait2:
#endif
    case SYS_epoll_pwait:
    case SYS_accept:
    case SYS_accept4:
    case SYS_read:
    case SYS_readv:
    case SYS_recvfrom:
    case SYS_recvmsg:
    case SYS_recvmmsg: return {static_cast<int>(thread.arguments[0])};
    case SYS_ppoll: return polled_descriptors(thread, memory);
    case SYS_pselect6: return selected_descriptors(thread, memory);
    default: return {};
  }
}

std::optional<Nanoseconds> length_of_sleep(long call, const BlockedThread& thread,
                                           const ProcessMemory& memory) {
  const auto& arguments = thread.arguments;
#ifdef SYS_select
  if (call == SYS_select && arguments[0] == 0) return read_time(memory, arguments[4], 1000);
#endif
  if (call == SYS_pselect6 && arguments[0] == 0) return read_time(memory, arguments[4], 1);
  if (call == SYS_nanosleep) return read_time(memory, arguments[0], 1);
  if (call != SYS_clock_nanosleep) return std::nullopt;
  const std::optional<Nanoseconds> time = read_time(memory, arguments[2], 1);
  if (!time || (arguments[1] & TIMER_ABSTIME) == 0) return time;
  return *time -
         (static_cast<clockid_t>(arguments[0]) == CLOCK_REALTIME ? epoch_now() : monotonic_now());
}

std::optional<Nanoseconds> timeout_of(long call, const BlockedThread& thread,
                                      const ProcessMemory& memory) {
  const auto& arguments = thread.arguments;
  const auto milliseconds = [](std::uint64_t argument) {
    const auto count = static_cast<int>(argument);
    return count >= 0 ? std::optional(count * kMillisecond) : std::nullopt;
  };
  switch (call) {
#ifdef SYS_poll
    case SYS_poll: return milliseconds(arguments[2]);
    case SYS_select: return read_time(memory, arguments[4], 1000);
    case SYS_epoll_wait:
#endif
    case SYS_epoll_pwait: return milliseconds(arguments[3]);
    case SYS_ppoll: return read_time(memory, arguments[2], 1);
    case SYS_pselect6: return read_time(memory, arguments[4], 1);
    case SYS_futex: break;
    default: return length_of_sleep(call, thread, memory);
  }
  const std::optional<Nanoseconds> time = read_time(memory, arguments[3], 1);
  if (!time || (arguments[1] & FUTEX_CMD_MASK) != FUTEX_WAIT_BITSET) return time;
  return *time - ((arguments[1] & FUTEX_CLOCK_REALTIME) != 0 ? epoch_now() : monotonic_now());
}

std::string describe_input_output(pid_t pid, long call, const BlockedThread& thread,
                                  const ProcessMemory& memory) {
  Descriptors descriptors(pid);
  const auto first = static_cast<int>(thread.arguments[0]);
  const auto on_path = [&](const char* verb, int directory, std::uint64_t address) {
    const std::string path = memory.read(address, PATH_MAX);
    return fmt::format("{} {}", verb,
                       descriptors.describe_path(directory, path.substr(0, path.find('\0'))));
  };
  if (const char* verb = verb_on_path(call)) return on_path(verb, first, thread.arguments[1]);
    // Only older architectures have these.
#ifdef SYS_open
  if (call == SYS_open) return on_path("opening", AT_FDCWD, thread.arguments[0]);
  if (call == SYS_stat || call == SYS_lstat || call == SYS_access) {
    return on_path("looking up", AT_FDCWD, thread.arguments[0]);
  }
  if (call == SYS_mkdir || call == SYS_rename || call == SYS_unlink) {
    return on_path("changing", AT_FDCWD, thread.arguments[0]);
  }
#endif
  if (const char* verb = verb_on_descriptor(call)) {
    return fmt::format("{} {}", verb, descriptors.describe(first));
  }
  // A read with a timeout begins as a poll.
  const std::vector<int> polled = awaited_descriptors(call, thread, memory);
  const std::string file = polled.size() == 1 ? descriptors.describe(polled[0]) : "";
  return file.empty() || file.starts_with("anon_inode:") ? "" : "waiting for " + file;
}

}  // namespace ringside
