#include "model/process.h"

#include "base/text.h"

namespace ringside {

std::optional<int> Process::launcher_size() const {
  for (const std::string_view name : kSizeVariables) {
    if (const auto size = parse_integer<int>(setting(name).value_or(""))) return size;
  }
  return std::nullopt;
}

const BlockingCall* Process::last_error() const {
  // A program may poll a store with a short timeout, so that counts only if it was the end of it.
  const auto counts = [&](const BlockingCall& call) {
    const RaisedException* end = call.waits_for_keys() ? uncaught_exception() : nullptr;
    return !call.waits_for_keys() ||
           (end != nullptr && std::abs(end->last - call.returned) < kSecond);
  };
  const auto error =
      std::find_if(blocking_calls.rbegin(), blocking_calls.rend(), [&](const BlockingCall& call) {
        return (call.has_failed() && counts(call)) || call.action == ApiAction::kEndJob;
      });
  return error != blocking_calls.rend() ? &*error : nullptr;
}

const RaisedException* Process::uncaught_exception() const {
  const auto found = std::ranges::find(exceptions, 1, &RaisedException::is_uncaught);
  return found != exceptions.end() ? &*found : nullptr;
}

void Process::shift(Nanoseconds by) {
  shift_times(by, started, observed, ended, last_unlisted_end, snapshot.taken, snapshot.idle_until,
              snapshot.worked_until, snapshot.still_since, snapshot.first_taken,
              earlier_own_time.began, earlier_own_time.ended);
  for (Milestone& milestone : milestones) shift_times(by, milestone.time);
  for (RaisedException& each : exceptions) shift_times(by, each.first, each.last);
  for (Pause& pause : pauses) shift_times(by, pause.began, pause.ended);
  for (BlockingCall& call : blocking_calls) shift_times(by, call.began, call.returned);
}

}  // namespace ringside
