// What another process's descriptors lead to, from /proc alone.
#pragma once

#include <sys/types.h>

#include <optional>
#include <set>
#include <string>

#include "base/types/stacks.h"

namespace ringside {

class Descriptors {
 public:
  explicit Descriptors(pid_t pid) : pid_(pid) {}

  // What a thread waits for if it waits to read from this one.
  ThreadWait wait_on(int descriptor);

  // These name a file with its mount, or a connection by its peer. They never touch the file, whose
  // server may be what has stopped answering.
  std::string describe(int descriptor) const;
  std::string describe_path(int directory, const std::string& path) const;

  // By their inodes.
  std::set<std::string> tcp_sockets() const;
  // The address at which the process itself listens on this TCP port, or "".
  std::string host_listened_on(int port) const;
  bool has_connection(int own_port, int peer_port) const;

 private:
  // By the names that /proc gives them, such as "socket:[12]".
  struct Sockets {
    std::set<std::string> listening_to_network;
    // All that listen, and their connections.
    std::set<std::string> serving;
  };

  ThreadWait wait_on_one(int descriptor, const std::string& file);
  const Sockets& sockets();
  bool is_fed_by_parent(const std::string& file);

  pid_t pid_;
  std::optional<Sockets> sockets_;
};

}  // namespace ringside
