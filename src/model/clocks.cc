#include "model/clocks.h"

#include <algorithm>
#include <queue>
#include <unordered_map>

#include "format/window.h"
#include "support/flat_map.h"
#include "support/parallel.h"

namespace ringside {
namespace {

constexpr std::size_t kSamples = 32;
constexpr std::size_t kFewestSamplesForDrift = 4;
// The most that Linux lets NTP steer a clock by.
constexpr double kMostDrift = 500e-6;
// An estimate below this is mostly noise, where the clocks are likely to agree anyway.
constexpr Nanoseconds kNoticeableOffset = 500 * kMillisecond;

template <class... Times>
void shift_each(Nanoseconds shift, Times&... times) {
  ((times += times != 0 ? shift : 0), ...);
}

// MPI lets a rank leave at once if it has nothing to exchange.
bool has_ended_with_all(const CallRecord& call) {
  return synchronizes(call.function) && call.nonblocking == 0 && call.uneven == 0 &&
         (call.count > 0 || call.function == Function::kBarrier) && end_of(call) != 0;
}

// By position.
std::vector<std::pair<std::uint64_t, Nanoseconds>> ends_of_collectives(const Member& member) {
  std::vector<std::pair<std::uint64_t, Nanoseconds>> ends;
  for (const CallRecord& call : member.process->log.calls) {
    if (call.communicator == member.record->index && has_ended_with_all(call)) {
      ends.emplace_back(call.position, end_of(call));
    }
  }
  if (!std::is_sorted(ends.begin(), ends.end())) std::sort(ends.begin(), ends.end());
  return ends;
}

// What to add to a clock's times: `offset` at `anchor`, and `drift` more a second.
struct Correction {
  Nanoseconds offset = 0;
  Nanoseconds anchor = 0;
  double drift = 0;

  Nanoseconds at(Nanoseconds time) const {
    return offset + static_cast<Nanoseconds>(drift * static_cast<double>(time - anchor));
  }
};

Correction median_sample(std::span<Correction> samples) {
  const auto median = samples.begin() + std::ssize(samples) / 2;
  std::nth_element(
      samples.begin(), median, samples.end(),
      [](const Correction& left, const Correction& right) { return left.offset < right.offset; });
  return *median;
}

// The offset comes from the latest collectives, and the drift from how the earliest differ.
Correction estimate_correction(
    const Member& reference, const Correction& of_reference,
    std::span<const std::pair<std::uint64_t, Nanoseconds>> reference_ends, const Member& member) {
  std::vector<Correction> samples;
  auto same = reference_ends.begin();
  for (const auto& [position, end] : ends_of_collectives(member)) {
    while (same != reference_ends.end() && same->first < position) ++same;
    if (same == reference_ends.end() || same->first != position) continue;
    samples.push_back({same->second + of_reference.at(same->second) - end, end});
  }
  const bool measured = !samples.empty();
  // Creating a communicator is collective too, but ends far less evenly.
  if (!measured) {
    const Nanoseconds created = reference.record->created;
    samples.push_back(
        {created + of_reference.at(created) - member.record->created, member.record->created});
  }
  const std::size_t count = std::clamp<std::size_t>(samples.size() / 2, 1, kSamples);
  const Correction first = median_sample(std::span(samples).first(count));
  Correction last = median_sample(std::span(samples).last(count));

  const IdentityRecord& one = reference.process->log.identity;
  const IdentityRecord& other = member.process->log.identity;
  const bool same_host = one.host == other.host && one.boot == other.boot;
  if ((!measured || same_host) &&
      std::abs(last.offset - of_reference.offset) <= kNoticeableOffset) {
    return of_reference;
  }
  if (count >= kFewestSamplesForDrift && last.anchor > first.anchor) {
    last.drift = std::clamp(static_cast<double>(last.offset - first.offset) /
                                static_cast<double>(last.anchor - first.anchor),
                            -kMostDrift, kMostDrift);
  }
  return last;
}

// How long before the process's last collective ended each of its communicators' last. Clocks drift
// apart, so the freshest tells best.
FlatMap<std::uint16_t, Nanoseconds> ages_of_communicators(const ProcessLog& log) {
  FlatMap<std::uint16_t, Nanoseconds> ages;
  Nanoseconds latest = 0;
  for (std::size_t index = log.calls.size(); index-- > 0;) {
    const CallRecord& call = log.calls[index];
    if (!has_ended_with_all(call)) continue;
    if (latest == 0) latest = end_of(call);
    if (ages.find(call.communicator) == nullptr) ages[call.communicator] = latest - end_of(call);
  }
  return ages;
}

// The processes of one agent share a clock, as do those that ran alone on one host.
std::string clock_of(const Process& process) {
  return process.stall_after != 0 ? process.folder.string() : process.log.identity.host;
}

}  // namespace

void shift_times(ProcessLog& log, Nanoseconds shift) {
  shift_each(shift, log.identity.started, log.status.observed, log.status.ended, log.snapshot.taken,
             log.snapshot.idle_until, log.tally.began, log.tally.ended,
             log.status.overwritten_call_ended);
  for (MilestoneRecord& milestone : log.milestones) shift_each(shift, milestone.time);
  for (LinkRecord& link : log.links) shift_each(shift, link.latest);
  for (CommunicatorRecord& communicator : log.communicators) {
    shift_each(shift, communicator.created, communicator.closed);
  }
  for (CallRecord& call : log.calls) {
    shift_each(shift, call.issued, call.launched, call.kernel_started, call.kernel_ended,
               call.proxy_moved);
  }
  for (ApiRecord& call : log.api_calls) shift_each(shift, call.began, call.returned);
  for (ProxyRecord& operation : log.proxy_operations) {
    shift_each(shift, operation.began, operation.moved, operation.last_posted, operation.last_sent);
  }
}

void align_clocks(Job& job) {
  struct Clock {
    std::optional<Correction> correction;
    std::vector<Seat> seats;
  };
  std::unordered_map<std::string, Clock> clocks;
  struct Clocked {
    Clock* clock = nullptr;
    FlatMap<std::uint16_t, Nanoseconds> ages = {};
  };
  std::unordered_map<const Process*, Clocked> by_process(job.processes.size());
  const auto clock_for = [&](const Process* process) -> Clock& {
    return *by_process.at(process).clock;
  };
  // A host's agents are first tied to each other, so that they are not given different errors.
  std::unordered_map<std::string, const Process*> first_on_host;
  for (const auto& process : job.processes) {
    by_process[process.get()].clock = &clocks[clock_of(*process)];
  }
  for_each_in_parallel(job.processes.size(), [&](std::size_t index) {
    const Process* process = job.processes[index].get();
    by_process.at(process).ages = ages_of_communicators(process->log);
  });
  for (std::size_t index = 0; index < job.communicators.size(); ++index) {
    // Its members come when they please.
    if (job.communicators[index].witness() == Witness::kForming) continue;
    for (const Member& member : job.communicators[index].members) {
      clock_for(member.process).seats.push_back({static_cast<CommunicatorIndex>(index), &member});
    }
  }

  std::vector<bool> visited(job.communicators.size());
  // The seats of aligned clocks, by age.
  using Aged = std::pair<Nanoseconds, const Seat*>;
  const auto is_older = [](const Aged& left, const Aged& right) {
    return left.first > right.first;
  };
  std::priority_queue<Aged, std::vector<Aged>, decltype(is_older)> seats(is_older);
  const auto align = [&](const Process& process, const Correction& correction) {
    const Process* sibling =
        first_on_host.emplace(process.log.identity.host, &process).first->second;
    const Correction shared = clock_for(sibling).correction.value_or(correction);
    Clock& clock = clock_for(&process);
    clock.correction =
        std::abs(shared.offset - correction.offset) <= kNoticeableOffset ? shared : correction;
    for (const Seat& seat : clock.seats) {
      if (visited[seat.communicator]) continue;
      const Nanoseconds* age =
          by_process.at(seat.member->process).ages.find(seat.member->record->index);
      seats.emplace(age != nullptr ? *age : kNever, &seat);
    }
  };
  for (const auto& origin : job.processes) {
    if (!clock_for(origin.get()).correction) align(*origin, {});
    while (!seats.empty()) {
      const Seat& seat = *seats.top().second;
      seats.pop();
      if (visited[seat.communicator]) continue;
      visited[seat.communicator] = true;
      const Correction known = clock_for(seat.member->process).correction.value_or(Correction());
      // Few communicators have a member that is not aligned yet, and this reads all calls.
      std::optional<decltype(ends_of_collectives(*seat.member))> ends;
      for (const Member& member : job.communicators[seat.communicator].members) {
        if (clock_for(member.process).correction) continue;
        if (!ends) ends = ends_of_collectives(*seat.member);
        align(*member.process, estimate_correction(*seat.member, known, *ends, member));
      }
    }
  }

  for_each_in_parallel(job.processes.size(), [&](std::size_t index) {
    const std::unique_ptr<Process>& process = job.processes[index];
    const Correction correction = clock_for(process.get()).correction.value_or(Correction());
    process->clock_correction = correction.offset;
    process->clock_anchor = correction.anchor + correction.offset;
    process->clock_drift = correction.drift;
    shift_times(process->log, process->clock_correction);
    shift_each(process->clock_correction, process->signalled, process->last_signalled,
               process->killed);
  });
}

}  // namespace ringside
