#include "agent/profile/counters.h"

namespace ringside {

Descriptor listen_for_counters(const Path& ring_directory) {
  Descriptor listener(socket(AF_UNIX, SOCK_SEQPACKET | SOCK_NONBLOCK | SOCK_CLOEXEC, 0));
  const sockaddr_un address = counter_address(ring_directory.c_str());
  if (bind(listener.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address) != 0 ||
      listen(listener.get(), SOMAXCONN) != 0) {
    throw_errno("cannot listen for counters");
  }
  return listener;
}

std::vector<HandedCounters> CounterReceiver::receive() {
  while (Descriptor connection{
      listener_ ? accept4(listener_.get(), nullptr, nullptr, SOCK_NONBLOCK | SOCK_CLOEXEC) : -1}) {
    connections_.push_back(std::move(connection));
  }
  std::vector<HandedCounters> received;
  connections_.remove_if([&](const Descriptor& connection) {
    CounterMessage message(ProbeSettings::kMostCounters);
    const ssize_t size = recvmsg(connection.get(), &message.header, MSG_CMSG_CLOEXEC);
    if (size <= 0 || message.header.msg_controllen == 0) return size >= 0 || errno != EAGAIN;
    HandedCounters& handed = received.emplace_back(HandedCounters{message.owner, {}});
    for (const int number : message.descriptors()) handed.events.emplace_back(number);
    return true;
  });
  return received;
}

void read_counters(ProfileContext& context, FollowedThread& thread, Nanoseconds now) {
  const std::vector<std::string>& names = context.settings.counter_names;
  for (std::size_t index = 0; index < std::min(thread.counters.size(), names.size()); ++index) {
    auto& [event, series] = thread.counters[index];
    PerfCount count;
    if (read(event.get(), &count, sizeof count) != sizeof count || count.time_running == 0) {
      continue;
    }
    const bool is_time = names[index] == "task-clock";
    const double scale =
        static_cast<double>(count.time_enabled) / static_cast<double>(count.time_running);
    series.record(context,
                  {.process = thread.row.process,
                   .thread = thread.row.id,
                   .unit = is_time ? Unit::kSeconds : Unit::kNone,
                   .is_total = 1,
                   .time = now},
                  names[index], static_cast<double>(count.value) * scale / (is_time ? kSecond : 1),
                  thread.first_seen);
  }
}

}  // namespace ringside
