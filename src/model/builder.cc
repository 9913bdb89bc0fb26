#include "model/builder.h"

namespace ringside {

std::uint16_t ProcessBuilder::join(Membership membership) {
  membership.index = memberships.empty() ? 0 : memberships.back().index + 1;
  return memberships.emplace_back(std::move(membership)).index;
}

void ProcessBuilder::add(std::uint16_t membership, Operation operation) {
  operation.membership = membership;
  CallSeries* series = process->series.find(operation.series().packed());
  if (series == nullptr) series = &process->series.put({operation.series(), 0, {}});
  operation.sequence = ++series->calls;
  if (operation.serial == 0) operation.serial = operations.size() + 1;
  const auto imply = [&](State reached, Nanoseconds& time) {
    if (time == 0 && operation.state >= reached && operation.state != State::kUnknown) {
      time = operation.last_movement();
    }
  };
  imply(State::kQueued, operation.queued);
  imply(State::kRunning, operation.started);
  if (operation.state == State::kDone) imply(State::kDone, operation.ended);
  operation.finished = operation.wait_ended = operation.ended;
  operation.wait = operation.ended != 0 ? operation.ended - operation.started : 0;
  const auto earlier = std::find_if(operations.rbegin(), operations.rend(), [&](const auto& other) {
    return other.called <= operation.called;
  });
  operations.insert(earlier.base(), operation);
}

void ProcessBuilder::shift(Nanoseconds by) {
  if (by == 0) return;
  process->shift(by);
  for (Membership& each : memberships) shift_times(by, each.created, each.closed);
  for (Operation& each : operations) each.shift(by);
  for (Transfer& each : transfers) shift_times(by, each.began, each.moved);
}

}  // namespace ringside
