#include "probe/host/counters.h"

#include "abi/counter_message.h"
#include "base/machine.h"
#include "probe/host/markers.h"

namespace ringside::host {

void hand_over_counters() {
  CounterMessage message(settings().counter_count);
  message.owner = {pid_namespace(), getpid(), static_cast<std::int32_t>(syscall(SYS_gettid))};
  std::array<Descriptor, ProbeSettings::kMostCounters> events;
  for (std::size_t index = 0; index < settings().counter_count; ++index) {
    events[index] = open_perf_event(settings().counters[index]);
    message.descriptors()[index] = events[index].get();
  }
  const sockaddr_un address = counter_address(ring_directory());
  const Descriptor agent(socket(AF_UNIX, SOCK_SEQPACKET | SOCK_NONBLOCK | SOCK_CLOEXEC, 0));
  if (connect(agent.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address) != 0 ||
      sendmsg(agent.get(), &message.header, MSG_NOSIGNAL) < 0) {
    count_lost_event();
  }
}

}  // namespace ringside::host
