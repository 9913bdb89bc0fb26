#include "format/milestones.h"

#include <map>

#include "format/window.h"

namespace ringside {
namespace {

constexpr std::size_t kMostCommunicatorsWithMilestones = 16;
// An agent that falls behind misses many calls at once.
constexpr std::uint64_t kShortestHole = 64;

void thin_out(Table<MilestoneRecord>& milestones) {
  std::map<std::uint16_t, MilestoneRecord> latest;
  for (const MilestoneRecord& milestone : milestones) latest[milestone.communicator] = milestone;
  std::vector<Nanoseconds> times;
  times.reserve(latest.size());
  for (const auto& [communicator, milestone] : latest) times.push_back(milestone.time);
  std::sort(times.rbegin(), times.rend());
  const Nanoseconds too_old =
      times.size() > kMostCommunicatorsWithMilestones ? times[kMostCommunicatorsWithMilestones] : 0;

  milestones.erase_if([&](const MilestoneRecord& milestone) {
    const MilestoneRecord& last = latest[milestone.communicator];
    const std::uint64_t fine = fine_stride(last.position);
    const bool is_recent = milestone.position % fine == 0 &&
                           last.position - milestone.position <= kFineMilestones * fine;
    return last.time <= too_old ||
           (milestone.position % coarse_stride(last.position) != 0 && !is_recent);
  });
}

}  // namespace

std::optional<Span> span_of(const CallRecord& call) {
  const Nanoseconds end = end_of(call);
  if (end == 0) return std::nullopt;
  if (call.on_host != 0) {
    // A request that was tested, and never waited for, has held nothing.
    const Nanoseconds begin = call.kernel_started != 0 ? std::min(call.kernel_started, end) : end;
    return Span{begin, begin, end};
  }
  const Nanoseconds submitted = std::max(call.issued, call.launched);
  return Span{submitted, std::min(std::max(call.kernel_started, submitted), end),
              end,       call.kernel_started != 0,
              kNever,    call.time_error()};
}

Nanoseconds first_unseen_before(const CallRecord& call, const ProcessLog& process) {
  const CallRecord* const oldest = &process.calls[0];
  const CallRecord* first = &call;
  while (first != oldest && first[-1].serial + 1 == first->serial && end_of(first[-1]) == 0) {
    --first;
  }
  // A group with one end that is seen, such as an all-to-all with its send to oneself, has ended.
  const std::uint32_t ended_group = first != oldest ? first[-1].group : 0;
  for (; first != &call; ++first) {
    if (first->on_host != 0 || first->count == 0 ||
        (first->group != 0 && (first->group == call.group || first->group == ended_group))) {
      continue;
    }
    const CommunicatorRecord* communicator = process.communicators.find(first->communicator);
    if (communicator == nullptr || communicator->size != 1) return first->issued;
  }
  return kNever;
}

void add_milestones(const ProcessLog& process, Nanoseconds limit, TallyRecord& tally,
                    Table<MilestoneRecord>& milestones) {
  const Table<CallRecord>& calls = process.calls;
  using Timed = std::pair<Span, const CallRecord*>;
  std::vector<Timed> timed;
  timed.reserve(calls.size());
  for (const CallRecord& call : calls) {
    std::optional<Span> span = span_of(call);
    if (!span || span->begin <= tally.began || span->begin > limit) continue;
    // Calls that have left the window without being tallied had no end.
    const bool follows_untallied = call.serial > tally.serial + 1 &&
                                   (&call == &calls[0] || (&call)[-1].serial + 1 != call.serial);
    span->unseen_from = follows_untallied ? 0 : first_unseen_before(call, process);
    timed.emplace_back(*span, &call);
  }
  const auto by_begin = [](const Timed& left, const Timed& right) {
    return left.first.begin < right.first.begin;
  };
  if (!std::is_sorted(timed.begin(), timed.end(), by_begin)) {
    std::stable_sort(timed.begin(), timed.end(), by_begin);
  }

  bool added = false;
  for (const auto& [span, call] : timed) {
    if (call->serial > tally.serial + kShortestHole &&
        calls.find(call->serial - kShortestHole) == nullptr) {
      tally.holes += 1;
    } else if (tally.ended != 0) {
      tally.own += span.gap_since(tally.ended);
      tally.own.unsure +=
          std::clamp<Nanoseconds>(span.end - std::max(span.begin, tally.ended), 0, 2 * span.error);
    }
    tally.began = span.begin;
    tally.ended = std::max(tally.ended, span.end);
    tally.serial = std::max(tally.serial, call->serial);
    if (!is_point_to_point(call->function) && call->position != 0 &&
        call->position % fine_stride(call->position) == 0) {
      milestones.put({call->communicator, call->position, span.begin, tally.own, tally.holes});
      added = true;
    }
  }
  if (added) thin_out(milestones);
}

}  // namespace ringside
