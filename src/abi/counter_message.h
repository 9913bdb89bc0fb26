// How a thread hands its perf counters to the agent: one message on a connection of its own, with
// the descriptors in the order of the settings. The probe uses this, so it needs only the C
// runtime.
#pragma once

#include <sys/socket.h>
#include <sys/un.h>

#include <cstdio>
#include <span>

#include "abi/probe_settings.h"

namespace ringside {

inline sockaddr_un counter_address(const char* ring_directory) {
  sockaddr_un address{AF_UNIX, {}};
  std::snprintf(address.sun_path, sizeof address.sun_path, "%.80s/counters", ring_directory);
  return address;
}

struct CounterOwner {
  std::uint64_t pid_namespace = 0;
  std::int32_t pid = 0;
  std::int32_t tid = 0;
};

// Ready for sendmsg or recvmsg. The header points into the object, so it cannot be copied.
struct CounterMessage {
  explicit CounterMessage(std::size_t count) {
    header.msg_iov = &data;
    header.msg_iovlen = 1;
    header.msg_control = control.data();
    header.msg_controllen = CMSG_SPACE(count * sizeof(int));
    rights()->cmsg_len = CMSG_LEN(count * sizeof(int));
    rights()->cmsg_level = SOL_SOCKET;
    rights()->cmsg_type = SCM_RIGHTS;
  }
  CounterMessage(const CounterMessage&) = delete;
  CounterMessage& operator=(const CounterMessage&) = delete;

  cmsghdr* rights() const { return static_cast<cmsghdr*>(header.msg_control); }
  std::span<int> descriptors() const {
    return {reinterpret_cast<int*>(CMSG_DATA(rights())),
            (rights()->cmsg_len - CMSG_LEN(0)) / sizeof(int)};
  }

  CounterOwner owner;
  iovec data{&owner, sizeof owner};
  alignas(
      cmsghdr) std::array<char, CMSG_SPACE(ProbeSettings::kMostCounters * sizeof(int))> control{};
  msghdr header{};
};

}  // namespace ringside
