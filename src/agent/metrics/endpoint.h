#pragma once

#include <sys/types.h>

#include <string>

#include "base/files.h"
#include "launch/settings.h"

namespace ringside {

// PORT, IPV4:PORT or [IPV6]:PORT; nothing for other text. No name is ever looked up.
std::optional<ListenAddress> parse_listen_address(std::string_view text);

// A port on which the node's metrics are served. The agent holds the socket, and a child speaks
// HTTP, so that no client can use up the agent's threads, descriptors or memory.
class Endpoint {
 public:
  // Throws if the server is not installed.
  explicit Endpoint(ListenAddress address);
  Endpoint(const Endpoint&) = delete;
  Endpoint& operator=(const Endpoint&) = delete;
  ~Endpoint();

  const std::string& part_name() const { return part_name_; }
  // Takes the port once it is free, and starts a server if none runs. Throws if it cannot, unless
  // the port may be another agent's. The server ends with the calling thread.
  void keep_up();

 private:
  ListenAddress address_;
  std::string part_name_;
  Path program_;
  Descriptor listener_;
  pid_t server_ = 0;
};

}  // namespace ringside
