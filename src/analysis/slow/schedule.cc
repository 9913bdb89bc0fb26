#include "analysis/slow/schedule.h"

#include <algorithm>
#include <numeric>
#include <unordered_map>

#include "analysis/slow/device_clock.h"
#include "base/parallel.h"
#include "base/sorting.h"

namespace ringside {
namespace {

// The calls of a group run together, and are noticed in any order.
void begin_groups_together(std::span<Stop> stops) {
  for (auto first = stops.begin(); first != stops.end();) {
    const std::uint32_t group = !first->call->on_host ? first->call->group : 0;
    const auto last = std::find_if(first + 1, stops.end(), [&](const Stop& stop) {
      return group == 0 || stop.call->group != group;
    });
    Span whole = first->span;
    for (auto stop = first; stop != last; ++stop) {
      whole.begin = std::min(whole.begin, stop->span.begin);
      whole.submitted = std::max(whole.submitted, stop->span.submitted);
      whole.unseen_from = std::min(whole.unseen_from, stop->span.unseen_from);
      whole.error = std::max(whole.error, stop->span.error);
      whole.start_is_seen = whole.start_is_seen && stop->span.start_is_seen;
    }
    for (; first != last; ++first) {
      whole.end = first->span.end;
      first->span = whole;
    }
  }
}

// Where only the network shows a call's end, that may come after the GPU has finished it, which it
// has once the communicator's next call begins.
void end_before_next_kernel(std::span<Stop> stops) {
  for (std::size_t index = 1; index < stops.size(); ++index) {
    Stop& earlier = stops[index - 1];
    const Stop& next = stops[index];
    if (!earlier.on_host && earlier.call->evidence != Evidence::kDeviceEvent && !next.on_host &&
        next.span.start_is_seen && next.call->communicator == earlier.call->communicator &&
        next.call->serial > earlier.call->serial && next.span.begin > earlier.span.begin) {
      earlier.span.end = std::min(earlier.span.end, next.span.begin);
    }
  }
}

bool run_together(const Stop& first, const Stop& later) {
  const Operation& one = *first.call;
  const Operation& other = *later.call;
  if (!first.waits || !later.waits || one.on_host != other.on_host) return false;
  return one.on_host ? one.thread == other.thread && later.span.begin < first.span.end
                     : one.group != 0 && one.group == other.group;
}

void bundle_stops(std::span<Stop> stops) {
  for (auto first = stops.begin(); first != stops.end();) {
    auto last = first + 1;
    Nanoseconds end = first->span.end;
    for (; last != stops.end() && run_together(*first, *last); ++last) {
      last->bundle = 0;
      end = std::max(end, last->span.end);
    }
    first->bundle = static_cast<std::uint32_t>(last - first);
    for (; first != last; ++first) first->span.end = end;
  }
}

// 0 if its partners cannot be told.
std::uint64_t name_meeting(const Job& job, const Operation& call) {
  if (call.sequence == 0 || call.function == Function::kProbe || is_one_sided(call.function) ||
      !job.communicators[call.communicator].sequences_agree) {
    return 0;
  }
  const std::uint64_t name = hash_pair(call.communicator, call.sequence);
  if (!is_point_to_point(call.function)) return name;
  const int own = call.member->number;
  return call.function == Function::kSend ? hash_pair(hash_pair(name, own), call.peer)
                                          : hash_pair(hash_pair(name, call.peer), own);
}

// Calls `visit(stop)` for each, in the order of the calls.
template <class Visit>
void for_each_stop(const Job& job, RankIndex index, Visit visit) {
  const Rank& rank = job.ranks[index];
  const Process& process = *rank.process;
  for (const Operation& call : rank.operations) {
    // The time between older calls is not the rank's own, since others lie between them.
    if (call.ended == 0 || call.serial < process.listed_from || call.member->is_rendezvous)
      continue;
    Span span = call.span();
    for (Nanoseconds* time : {&span.submitted, &span.begin, &span.end, &span.unseen_from}) {
      if (*time != kNever) *time = process.without_drift(*time);
    }
    Stop stop{.call = &call,
              .span = span,
              .gap = {},
              .rank = index,
              .on_host = call.on_host,
              .function = call.function};
    if (call.nonblocking) {
      const Nanoseconds posted = std::min(process.without_drift(call.called), span.begin);
      Stop post = stop;
      post.span = {posted, posted, posted, true, span.unseen_from};
      post.waits = stop.comes = false;
      visit(post);
    }
    visit(stop);
  }
}

// Puts one rank's stops in the order of time, and finds the gaps between them.
void arrange_stops(std::span<Stop> own) {
  trust_device_clock(own);
  begin_groups_together(own);
  sort_if_needed(own, [](const Stop& stop) { return stop.span.begin; });
  end_before_next_kernel(own);
  bundle_stops(own);
  Nanoseconds free_since = own.front().span.begin;
  Nanoseconds error_before = 0;
  for (Stop& stop : own) {
    stop.gap = stop.span.gap_since(free_since);
    stop.gap.unsure = std::exchange(error_before, stop.span.error) + stop.span.error;
    stop.awaited = stop.span.begin;
    free_since = std::max(free_since, stop.span.end);
  }
}

}  // namespace

Schedule::Schedule(const Job& job) : job_(job) {
  find_stops();
  order_events();
  find_awaited();
}

std::span<const Stop> Schedule::stops_of(RankIndex rank) const {
  return {stops_.data() + first_stops_[rank], stops_.data() + first_stops_[rank + 1]};
}

void Schedule::find_stops() {
  first_stops_.resize(job_.ranks.size() + 1);
  for_each_in_parallel(job_.ranks.size(), [&](std::size_t rank) {
    for_each_stop(job_, static_cast<RankIndex>(rank),
                  [&](const Stop&) { ++first_stops_[rank + 1]; });
  });
  std::partial_sum(first_stops_.begin(), first_stops_.end(), first_stops_.begin());
  stops_.resize(first_stops_.back());

  std::vector<std::uint64_t> names(stops_.size());
  std::vector<Nanoseconds> complete_since(job_.ranks.size());
  for_each_in_parallel(job_.ranks.size(), [&](std::size_t rank) {
    const std::span own(stops_.data() + first_stops_[rank], stops_.data() + first_stops_[rank + 1]);
    if (own.empty()) return;
    auto next = own.begin();
    for_each_stop(job_, static_cast<RankIndex>(rank), [&](const Stop& stop) { *next++ = stop; });
    arrange_stops(own);
    for (const Stop& stop : own) names[index_of(stop)] = name_meeting(job_, *stop.call);
    if (job_.ranks[rank].process->listed_from > 1) {
      complete_since[rank] = own.front().span.begin;
    }
  });
  for (const Nanoseconds time : complete_since) complete_since_ = std::max(complete_since_, time);

  std::unordered_map<std::uint64_t, std::uint32_t> numbers;
  for (std::size_t index = 0; index < names.size(); ++index) {
    if (names[index] != 0)
      stops_[index].meeting = numbers.try_emplace(names[index], numbers.size()).first->second;
  }
  meetings_ = numbers.size();
}

// A stop waits for those that came before its end. Clocks are a little off, so one that ended just
// before the last rank came, after a far longer wait, has waited for that one too.
void Schedule::order_events() {
  constexpr int kWaitPerError = 10;
  std::vector<Nanoseconds> last_to_come(meetings_);
  for (const Stop& stop : stops_) {
    if (stop.meeting == Stop::kNoMeeting || !stop.comes) continue;
    last_to_come[stop.meeting] = std::max(last_to_come[stop.meeting], stop.span.begin);
  }
  std::vector<Nanoseconds> all_have_come(meetings_, kNever);
  for (const Stop& stop : stops_) {
    if (stop.meeting == Stop::kNoMeeting || !stop.waits) continue;
    const Span& span = stop.span;
    if (last_to_come[stop.meeting] - span.end < (span.end - span.begin) / kWaitPerError) {
      all_have_come[stop.meeting] = std::min(all_have_come[stop.meeting], span.end - 1);
    }
  }

  events_.reserve(2 * stops_.size());
  for (const Stop& stop : stops_) {
    Nanoseconds begin = stop.span.begin;
    if (stop.meeting != Stop::kNoMeeting && stop.comes) {
      begin = std::clamp(all_have_come[stop.meeting], begin - stop.gap.total(), begin);
    }
    events_.push_back({begin, index_of(stop), false});
    if (stop.waits && stop.bundle > 0) events_.push_back({stop.span.end, index_of(stop), true});
  }
  std::ranges::stable_sort(events_, {}, &Event::time);
}

// In the order of time the stops lie all over the memory.
template <class Visit>
void Schedule::for_each_event(Visit visit) const {
  constexpr std::size_t kFetchedAhead = 16;
  for (std::size_t index = 0; index < events_.size(); ++index) {
    const Stop& later = stops_[events_[std::min(index + kFetchedAhead, events_.size() - 1)].stop];
    __builtin_prefetch(&later.span);
    __builtin_prefetch(&later.bundle);
    visit(events_[index]);
  }
}

void Schedule::find_awaited() {
  std::vector<Nanoseconds> last_to_come(meetings_);
  for_each_event([&](const Event& event) {
    if (const Stop& stop = stops_[event.stop]; !event.is_end) {
      if (stop.meeting == Stop::kNoMeeting || !stop.comes) return;
      last_to_come[stop.meeting] = std::max(last_to_come[stop.meeting], stop.span.begin);
      return;
    }
    const std::span bundle = std::span(stops_).subspan(event.stop, stops_[event.stop].bundle);
    Nanoseconds last = 0;
    for (const Stop& stop : bundle) {
      if (stop.meeting != Stop::kNoMeeting) last = std::max(last, last_to_come[stop.meeting]);
    }
    for (Stop& stop : bundle) stop.awaited = std::clamp(last, stop.span.begin, stop.span.end);
  });
}

std::vector<Nanoseconds> Schedule::replay(std::span<const Relief> reliefs) const {
  // The latest of some events as they were, and as they would have been.
  struct Latest {
    Nanoseconds was = 0;
    Nanoseconds would_be = 0;

    void include(const Latest& other) {
      *this = {std::max(was, other.was), std::max(would_be, other.would_be)};
    }
    Latest followed_at(Nanoseconds time, Nanoseconds relief) const {
      return {time, would_be + (time - was) - relief};
    }
  };
  std::unordered_map<StopIndex, Relief> sums;
  std::vector<bool> is_relieved(stops_.size());
  for (const Relief& relief : reliefs) {
    const Stop& stop = stops_[relief.stop];
    Relief& sum = sums[relief.stop];
    sum.gap = std::min(sum.gap + relief.gap, stop.gap.total());
    sum.moving = std::min(sum.moving + relief.moving, stop.moving());
    is_relieved[relief.stop] = true;
  }
  const auto relief_of = [&](StopIndex stop) { return is_relieved[stop] ? sums[stop] : Relief(); };

  std::vector<Latest> ranks(job_.ranks.size());
  std::vector<Latest> meetings(meetings_);
  std::vector<Nanoseconds> begins(stops_.size());
  for_each_event([&](const Event& event) {
    const Stop& stop = stops_[event.stop];
    Latest& rank = ranks[stop.rank];
    if (event.is_end) {
      Latest start{stop.span.begin, begins[event.stop]};
      Nanoseconds relief = 0;
      for (const Stop& each : bundle_at(event.stop)) {
        if (each.meeting != Stop::kNoMeeting) start.include(meetings[each.meeting]);
        relief = std::max(relief, relief_of(index_of(each)).moving);
      }
      rank.include(start.followed_at(stop.span.end, relief));
    } else {
      rank = rank.followed_at(stop.span.begin, relief_of(event.stop).gap);
      begins[event.stop] = rank.would_be;
      if (stop.meeting != Stop::kNoMeeting && stop.comes) meetings[stop.meeting].include(rank);
    }
  });
  std::vector<Nanoseconds> sooner;
  sooner.reserve(ranks.size());
  for (const Latest& rank : ranks) sooner.push_back(rank.was - rank.would_be);
  return sooner;
}

}  // namespace ringside
