// Range checks for rows read from disk. A ring has no checksum, and a segment's proves only that it
// is what was written. Later code may add and subtract the times of checked rows, and loop over
// their ranks. The arguments that the program passed to the library are kept, however wrong.
#pragma once

#include "storage/folder.h"

namespace ringside {

template <class... Times>
bool plausible(Times... times) {
  return ((times >= 0 && times < kNever / 4) && ...);
}

inline bool plausible_clock(Nanoseconds started, Nanoseconds epoch_offset) {
  return plausible(started) && epoch_offset >= -kNever / 4 && epoch_offset <= kNever / 4 * 3;
}

// Both overloads add a problem to the folder if they remove any row.
void remove_implausible(Folder& folder);
// For a history, which has no identity, `started` is that of its process.
void remove_implausible(ProcessLog& log, Nanoseconds started, const Path& folder,
                        std::vector<std::string>& problems);

bool is_plausible(const SampleRow& row);
// Throws DamagedData.
void require_plausible(const ProfileBatch& batch);

}  // namespace ringside
