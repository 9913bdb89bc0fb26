// How a process learns which functions to patch. It connects once for each of its modules, and:
//   1. sends a CounterMessage with the module's file as its descriptor;
//   2. reads a PlanSize, so many Patches in the order of their addresses, and their names, each
//      followed by a NUL;
//   3. sends a PatchResult for each.
#pragma once

#include <sys/stat.h>

#include <cerrno>

#include "abi/counter_message.h"
#include "base/clock.h"
#include "base/types/patch.h"

namespace ringside {

inline sockaddr_un patch_address(const char* ring_directory) {
  sockaddr_un address{AF_UNIX, {}};
  std::snprintf(address.sun_path, sizeof address.sun_path, "%.80s/patches", ring_directory);
  return address;
}

// Device, inode, size and time of change.
using FileVersion = std::array<std::int64_t, 4>;

inline FileVersion version_of(int file) {
  struct stat status {};
  fstat(file, &status);
  return {static_cast<std::int64_t>(status.st_dev), static_cast<std::int64_t>(status.st_ino),
          status.st_size, status.st_ctim.tv_sec * kSecond + status.st_ctim.tv_nsec};
}

struct PlanSize {
  std::uint32_t patches = 0;
  std::uint32_t bytes_of_names = 0;
  // 1 if the module has a copy of LLVM's unwinder inside.
  std::uint32_t has_llvm_unwinder = 0;
};

inline void set_socket_timeout(int socket, int seconds) {
  const timeval timeout{seconds, 0};
  for (const int option : {SO_RCVTIMEO, SO_SNDTIMEO}) {
    setsockopt(socket, SOL_SOCKET, option, &timeout, sizeof timeout);
  }
}

template <class Byte, class Move>
bool transfer_all(Byte* bytes, std::size_t size, Move move) {
  while (size > 0) {
    const ssize_t moved = move(bytes, size);
    if (moved < 0 && errno == EINTR) continue;
    if (moved <= 0) return false;
    bytes += moved;
    size -= moved;
  }
  return true;
}

inline bool send_all(int socket, const void* data, std::size_t size) {
  return transfer_all(static_cast<const char*>(data), size, [&](const char* at, std::size_t rest) {
    return send(socket, at, rest, MSG_NOSIGNAL);
  });
}

inline bool receive_all(int socket, void* data, std::size_t size) {
  return transfer_all(static_cast<char*>(data), size,
                      [&](char* at, std::size_t rest) { return recv(socket, at, rest, 0); });
}

}  // namespace ringside
