#include "agent/rings/out_of_memory.h"

#include <csignal>

namespace ringside {

void OutOfMemoryWatch::look(AgentLog& log,
                            const std::map<std::uint64_t, Nanoseconds>& clock_shifts) {
  // The kernel counts a kill before the process begins to die.
  constexpr Nanoseconds kTimeToDie = kSecond;
  const Nanoseconds previous_look = std::exchange(last_look_, monotonic_now());
  if (const std::uint64_t kills = count_out_of_memory_kills(); kills > kills_) {
    unclaimed_ = kills - std::exchange(kills_, kills);
    earliest_ = previous_look;
    latest_ = monotonic_now();
  }
  if (unclaimed_ == 0) return;

  std::multimap<Nanoseconds, StatusRecord*> vanished;
  for (auto& [id, process] : log.processes) {
    StatusRecord& status = process.status;
    const Nanoseconds ended = status.ended - (clock_shifts.contains(id) ? clock_shifts.at(id) : 0);
    // Its parent may have collected it before its status was seen.
    const bool may_be_killed =
        status.wait_status == SIGKILL || status.wait_status == kUnknownStatus;
    if (may_be_killed && status.out_of_memory == 0 && ended >= earliest_ &&
        ended < latest_ + kTimeToDie) {
      vanished.emplace(ended, &status);
    }
  }
  for (auto each = vanished.begin(); each != vanished.end() && unclaimed_ > 0;
       ++each, --unclaimed_) {
    each->second->out_of_memory = 1;
  }
  if (last_look_ > latest_ + 2 * kTimeToDie) unclaimed_ = 0;
}

}  // namespace ringside
