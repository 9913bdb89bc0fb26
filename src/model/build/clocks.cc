#include <algorithm>
#include <map>
#include <queue>
#include <unordered_map>

#include "base/parallel.h"
#include "base/sorting.h"
#include "model/build/stages.h"

namespace ringside {
namespace {

constexpr std::size_t kSamples = 32;
constexpr std::size_t kFewestSamplesForDrift = 4;
// The most that Linux lets NTP steer a clock by.
constexpr double kMostDrift = 500e-6;
// An estimate below this is mostly noise, where the clocks are likely to agree anyway.
constexpr Nanoseconds kNoticeableOffset = 500 * kMillisecond;

// A library may let a rank leave at once if it has nothing to exchange.
bool has_ended_with_all(const Operation& call) {
  return synchronizes(call.function) && !call.nonblocking && !call.uneven &&
         (call.count > 0 || is_barrier(call.function)) && call.ended != 0;
}

// By sequence number.
using Ends = std::vector<std::pair<std::uint64_t, Nanoseconds>>;

Ends ends_of_collectives(const ProcessBuilder& builder, const Member& member) {
  Ends ends;
  // There a rank waits only for the other group.
  if (member.communicator_kind == CommunicatorKind::kInter) return ends;
  for (const Operation& call : builder.operations) {
    if (call.membership == member.index && has_ended_with_all(call)) {
      ends.emplace_back(call.sequence, call.ended);
    }
  }
  sort_if_needed(ends);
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
Correction estimate_correction(const Member& reference, const Correction& of_reference,
                               const Ends& reference_ends, const Member& member, const Ends& ends) {
  std::vector<Correction> samples;
  auto same = reference_ends.begin();
  for (const auto& [sequence, end] : ends) {
    while (same != reference_ends.end() && same->first < sequence) ++same;
    if (same == reference_ends.end() || same->first != sequence) continue;
    samples.push_back({same->second + of_reference.at(same->second) - end, end});
  }
  const bool measured = !samples.empty();
  // Creating a communicator is collective too, but ends far less evenly.
  if (!measured) {
    const Nanoseconds created = reference.created;
    samples.push_back({created + of_reference.at(created) - member.created, member.created});
  }
  const std::size_t count = std::clamp<std::size_t>(samples.size() / 2, 1, kSamples);
  const Correction first = median_sample(std::span(samples).first(count));
  Correction last = median_sample(std::span(samples).last(count));

  const Process& one = *reference.process;
  const Process& other = *member.process;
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

// How long before the process's last collective ended the last of this membership did. Clocks drift
// apart, so the most recent tells best.
std::map<std::uint16_t, Nanoseconds> ages_of_memberships(const ProcessBuilder& builder) {
  std::map<std::uint16_t, Nanoseconds> ages;
  Nanoseconds latest = 0;
  for (auto call = builder.operations.rbegin();
       call != builder.operations.rend() && ages.size() < builder.memberships.size(); ++call) {
    if (!has_ended_with_all(*call)) continue;
    if (latest == 0) latest = call->ended;
    ages.try_emplace(call->membership, latest - call->ended);
  }
  return ages;
}

class ClockAligner {
 public:
  ClockAligner(const Builders& builders, const std::vector<Communicator>& communicators)
      : communicators_(communicators),
        by_process_(builders.size()),
        visited_(communicators.size()) {
    for (const ProcessBuilder& builder : builders) {
      // The processes of one agent share a clock, as do those that ran alone on one host.
      const Process& process = *builder.process;
      Clock& clock = clocks_[process.stall_after != 0 ? process.source.native() : process.host];
      by_process_[&process] = {&builder, &clock, {}};
    }
    for_each_in_parallel(builders.size(), [&](std::size_t index) {
      by_process_.at(builders[index].process.get()).ages = ages_of_memberships(builders[index]);
    });
    for (const Communicator& communicator : communicators) {
      // The members of a rendezvous come when they please.
      if (communicator.is_rendezvous()) continue;
      for (const Member& member : communicator.members) {
        clock_of(*member.process).members.push_back(&member);
      }
    }
    for (const ProcessBuilder& origin : builders) {
      if (!clock_of(*origin.process).correction) align(*origin.process, {});
      while (!pending_.empty()) {
        const Member& reference = *pending_.top().second;
        pending_.pop();
        align_others_to(reference);
      }
    }
  }

  Correction correction_of(const Process& process) const {
    return clock_of(process).correction.value_or(Correction());
  }

 private:
  struct Clock {
    std::optional<Correction> correction;
    std::vector<const Member*> members;
  };
  struct Clocked {
    const ProcessBuilder* builder = nullptr;
    Clock* clock = nullptr;
    std::map<std::uint16_t, Nanoseconds> ages;
  };
  using Aged = std::pair<Nanoseconds, const Member*>;
  struct IsOlder {
    bool operator()(const Aged& left, const Aged& right) const { return left.first > right.first; }
  };

  Clock& clock_of(const Process& process) const { return *by_process_.at(&process).clock; }

  Ends ends_of(const Member& member) const {
    return ends_of_collectives(*by_process_.at(member.process).builder, member);
  }

  // A host's agents are tied to each other, so that they are not given different errors.
  void align(const Process& process, const Correction& correction) {
    const Process& sibling = *first_on_host_.emplace(process.host, &process).first->second;
    const Correction shared = clock_of(sibling).correction.value_or(correction);
    Clock& clock = clock_of(process);
    clock.correction =
        std::abs(shared.offset - correction.offset) <= kNoticeableOffset ? shared : correction;
    for (const Member* member : clock.members) {
      if (visited_[member->communicator]) continue;
      const auto& ages = by_process_.at(member->process).ages;
      const auto age = ages.find(member->index);
      pending_.emplace(age != ages.end() ? age->second : kNever, member);
    }
  }

  void align_others_to(const Member& reference) {
    if (visited_[reference.communicator]) return;
    visited_[reference.communicator] = true;
    const Correction known = correction_of(*reference.process);
    // Few communicators have a member that is not aligned yet, and this reads all operations.
    std::optional<Ends> ends;
    for (const Member& member : communicators_[reference.communicator].members) {
      if (clock_of(*member.process).correction) continue;
      if (!ends) ends = ends_of(reference);
      align(*member.process, estimate_correction(reference, known, *ends, member, ends_of(member)));
    }
  }

  const std::vector<Communicator>& communicators_;
  std::unordered_map<std::string_view, Clock> clocks_;
  std::unordered_map<const Process*, Clocked> by_process_;
  std::unordered_map<std::string_view, const Process*> first_on_host_;
  std::vector<bool> visited_;
  // The members whose clocks are aligned, by age.
  std::priority_queue<Aged, std::vector<Aged>, IsOlder> pending_;
};

}  // namespace

void align_clocks(const Builders& processes, std::vector<Communicator>& communicators) {
  const ClockAligner aligner(processes, communicators);
  for (const ProcessBuilder& builder : processes) {
    Process& process = *builder.process;
    const Correction correction = aligner.correction_of(process);
    process.clock_correction = correction.offset;
    process.clock_anchor = correction.anchor + correction.offset;
    process.clock_drift = correction.drift;
    shift_times(correction.offset, process.signalled, process.last_signalled, process.killed);
  }
  for (Communicator& communicator : communicators) {
    for (Member& member : communicator.members) {
      shift_times(member.process->clock_correction, member.created, member.closed);
    }
  }
}

}  // namespace ringside
