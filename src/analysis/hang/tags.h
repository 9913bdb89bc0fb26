// Tells by their tags which of a rank's messages with one peer lack their partners.
#pragma once

#include "analysis/hang/job_state.h"

namespace ringside {

// Counts the member's unfinished receives in a series before `sequence` that have another tag, and
// that no thread waits for. A program may keep one posted for ever, as for a signal to stop.
std::uint64_t count_unawaited_receives(const JobState& state, const Member& member,
                                       const SeriesKey& series, std::uint64_t sequence,
                                       std::int64_t tag);

// Whether the peer has made too few calls with this message's tag. False if that is not known.
bool lacks_tag(const JobState& state, const Wait& wait);

}  // namespace ringside
