// A ring has no checksum, and a segment's says only that it is what was written. So all rows pass
// here on their way from the disk, and what uses them may add and subtract their times, and loop
// over their ranks. What the program passed to the library stays as it is, however wrong.
#pragma once

#include "storage/folder.h"

namespace ringside {

// On a monotonic clock.
template <class... Times>
bool plausible(Times... times) {
  return ((times >= 0 && times < kNever / 4) && ...);
}

inline bool plausible_clock(Nanoseconds started, Nanoseconds epoch_offset) {
  return plausible(started) && epoch_offset >= -kNever / 4 && epoch_offset <= kNever / 4 * 3;
}

// These note in the folder's problems that rows are gone.
void remove_implausible(Folder& folder);
// For a history, which has no identity, `started` is that of its process.
void remove_implausible(ProcessLog& log, Nanoseconds started, const Path& folder,
                        std::vector<std::string>& problems);

bool is_plausible(const SampleRow& row);
// Throws DamagedData.
void require_plausible(const ProfileBatch& batch);

}  // namespace ringside
