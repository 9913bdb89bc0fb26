#include "analysis/hang/tags.h"

#include <algorithm>

namespace ringside {
namespace {

// Whether a thread waits for the call, or it could take a message with this tag.
bool is_awaited_or_fits(const JobState& state, const Operation& call, std::int64_t tag) {
  return call.fits_tag(tag) || call.progress_before(state.cutoff()) == State::kRunning;
}

struct Listed {
  // The rank lists every call in the range that was asked for.
  bool is_whole = false;
  std::uint64_t with_tag = 0;
};

Listed count_listed(const JobState& state, const Member& member, const SeriesKey& series,
                    std::uint64_t from, std::uint64_t until, std::int64_t tag) {
  const std::vector<Operation>& operations = state.job().ranks[member.rank].operations;
  if (from + operations.size() <= until) return {};
  std::uint64_t calls = 0;
  std::uint64_t with_tag = 0;
  for (const Operation& call : operations) {
    if (call.series() != series || call.sequence < from || call.sequence > until) continue;
    ++calls;
    with_tag += call.fits_tag(tag) ? 1 : 0;
  }
  return {from + calls > until, with_tag};
}

std::uint64_t first_call(const JobState& /*state*/, const Wait& /*wait*/) { return 1; }

// The sequence number of the first message in the series that is waited for, or has the same tag.
std::uint64_t first_awaited(const JobState& state, const Wait& wait) {
  std::uint64_t first = wait.sequence;
  for (const Operation* call : state.unfinished_messages(*wait.call->member, wait.series())) {
    // A probe has no sequence number.
    if (call->sequence != 0 && is_awaited_or_fits(state, *call, wait.call->detail)) {
      first = std::min(first, call->sequence);
    }
  }
  return first;
}

// A round of an exchange starts with a call that is made after the one before it has ended. This
// takes the middle one of those listed, which the peer is likely to list too.
std::uint64_t start_of_earlier_round(const JobState& state, const Wait& wait) {
  std::vector<std::uint64_t> starts;
  const Operation* last = nullptr;
  for (const Operation& call : state.job().ranks[wait.call->member->rank].operations) {
    if (call.series() != wait.series() || call.sequence == 0 || call.sequence > wait.sequence) {
      continue;
    }
    if (last != nullptr && last->has_finished_before(call.called + 1)) {
      starts.push_back(call.sequence);
    }
    last = &call;
  }
  return starts.empty() ? 1 : starts[starts.size() / 2];
}

}  // namespace

std::uint64_t count_unawaited_receives(const JobState& state, const Member& member,
                                       const SeriesKey& series, std::uint64_t sequence,
                                       std::int64_t tag) {
  if (series.kind != SeriesKind::kReceives) return 0;
  return std::ranges::count_if(state.unfinished_messages(member, series), [&](const auto* call) {
    return call->sequence < sequence && !is_awaited_or_fits(state, *call, tag);
  });
}

bool lacks_tag(const JobState& state, const Wait& wait) {
  const Member& own = *wait.call->member;
  const Member* peer = state.job().communicator_of(*wait.call).find(wait.peer);
  const std::int64_t tag = wait.call->detail;
  if (!wait.is_message() || wait.sequence == 0 || peer == nullptr || tag < 0) return false;
  const SeriesKey series = wait.series();
  const SeriesKey theirs = peer->partner_series(series.kind, own);
  // Two ranks may use their tags in different orders, so the counts must begin where the ranks
  // were level. An earlier point also covers a peer that has left a call out and gone on.
  for (const auto find_start : {first_call, start_of_earlier_round, first_awaited}) {
    const std::uint64_t from = find_start(state, wait);
    const Listed needed = count_listed(state, own, series, from, wait.sequence, tag);
    if (!needed.is_whole) continue;
    const std::uint64_t their_from = from -
                                     count_unawaited_receives(state, own, series, from, tag) +
                                     count_unawaited_receives(state, *peer, theirs, from, tag);
    const Listed made = count_listed(state, *peer, theirs, their_from,
                                     state.calls_made(*peer, theirs.kind, theirs.peer), tag);
    if (made.is_whole) return made.with_tag < needed.with_tag;
  }
  return false;
}

}  // namespace ringside
