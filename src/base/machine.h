// Facts about this machine. The probe uses this too, so it needs only the C runtime.
#pragma once

#include <fcntl.h>
#include <sys/random.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include <array>
#include <cstdint>
#include <cstring>
#include <optional>
#include <string_view>

#include "base/clock.h"
#include "base/descriptor.h"
#include "base/hash.h"
#include "base/utf8.h"

namespace ringside {

inline constexpr std::uint64_t kMebibyte = std::uint64_t{1} << 20;

using HostName = std::array<char, 72>;
using BootId = std::array<char, 40>;

// The text in a fixed-size field, which need not end in a NUL. A truncated character is dropped.
template <std::size_t Size>
std::string_view text_of(const std::array<char, Size>& field) {
  const std::string_view text(field.data(), strnlen(field.data(), Size));
  return text.size() + 1 < Size ? text : without_cut_character(text);
}

template <std::size_t Size>
void assign_text(std::array<char, Size>& field, std::string_view text) {
  field = {};
  text.copy(field.data(), Size - 1);
}

inline HostName host_name() {
  HostName name{};
  gethostname(name.data(), name.size() - 1);
  return name;
}

inline BootId boot_id() {
  constexpr std::size_t kUuidLength = 36;
  BootId id{};
  const Descriptor file(open("/proc/sys/kernel/random/boot_id", O_RDONLY | O_CLOEXEC));
  return read(file.get(), id.data(), kUuidLength) > 0 ? id : BootId{};
}

// The inode that names a namespace, or 0.
inline std::uint64_t namespace_id(const char* link) {
  struct stat status {};
  return stat(link, &status) == 0 ? status.st_ino : 0;
}

inline std::uint64_t pid_namespace() { return namespace_id("/proc/self/ns/pid"); }
inline std::uint64_t time_namespace() { return namespace_id("/proc/self/ns/time"); }

inline std::optional<std::uint64_t> free_bytes(const char* directory) {
  struct statvfs status {};
  if (statvfs(directory, &status) != 0) return std::nullopt;
  // A tmpfs mounted without a limit reports no blocks at all.
  return status.f_blocks == 0 ? UINT64_MAX : std::uint64_t{status.f_bavail} * status.f_frsize;
}

// Where rings may live, best first.
inline constexpr std::array<const char*, 3> kNodeLocalRoots = {"/dev/shm", "/tmp", "/var/tmp"};

// NCCL needs /dev/shm itself, so a small one is left alone. Null when nothing is writable.
inline const char* node_local_root() {
  for (const std::uint64_t wanted : {1024 * kMebibyte, 16 * kMebibyte}) {
    for (const std::string_view root : kNodeLocalRoots) {
      const std::uint64_t needed = root == "/dev/shm" ? 1024 * kMebibyte : wanted;
      if (access(root.data(), W_OK) == 0 && free_bytes(root.data()).value_or(0) >= needed) {
        return root.data();
      }
    }
  }
  return nullptr;
}

// Never 0.
inline std::uint64_t random_id() {
  std::uint64_t id = 0;
  if (getrandom(&id, sizeof id, GRND_NONBLOCK) != sizeof id) id = hash_pair(getpid(), epoch_now());
  return id | 1;
}

}  // namespace ringside
