#include "probe/host/counters.h"

#include <sys/socket.h>
#include <sys/un.h>

#include <cstdio>

#include "probe/host/markers.h"
#include "support/machine.h"

namespace ringside::host {

void hand_over_counters() {
  const std::size_t count = settings().counter_count;
  std::array<Descriptor, ProbeSettings::kMostCounters> events;
  std::array<int, ProbeSettings::kMostCounters> numbers{};
  for (std::size_t index = 0; index < count; ++index) {
    events[index] = open_perf_event(settings().counters[index]);
    numbers[index] = events[index].get();
  }
  buffer::CounterOwner owner{pid_namespace(), getpid(), static_cast<std::int32_t>(syscall(SYS_gettid))};
  iovec data{&owner, sizeof owner};
  alignas(cmsghdr) std::array<char, CMSG_SPACE(sizeof numbers)> control{};
  msghdr message{};
  message.msg_iov = &data;
  message.msg_iovlen = 1;
  message.msg_control = control.data();
  message.msg_controllen = CMSG_SPACE(count * sizeof(int));
  auto* rights = reinterpret_cast<cmsghdr*>(control.data());
  rights->cmsg_len = CMSG_LEN(count * sizeof(int));
  rights->cmsg_level = SOL_SOCKET;
  rights->cmsg_type = SCM_RIGHTS;
  std::memcpy(CMSG_DATA(rights), numbers.data(), count * sizeof(int));

  sockaddr_un address{AF_UNIX, {}};
  std::snprintf(address.sun_path, sizeof address.sun_path, "%.80s/%s", ring_directory(), buffer::kCounterSocketName);
  const Descriptor agent(socket(AF_UNIX, SOCK_SEQPACKET | SOCK_NONBLOCK | SOCK_CLOEXEC, 0));
  if (connect(agent.get(), reinterpret_cast<sockaddr*>(&address), sizeof address) != 0 ||
      sendmsg(agent.get(), &message, MSG_NOSIGNAL) < 0) {
    count_lost_event();
  }
}

}  // namespace ringside::host
