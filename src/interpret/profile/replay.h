// Reads the profile, and the history of calls, from a recording's folders.
#pragma once

#include <vector>

#include "interpret/attempts.h"
#include "model/profile/replay.h"

namespace ringside {

struct ProfileSource {
  const Folder* folder = nullptr;
  // What to add to its agent's times.
  Nanoseconds shift = 0;
  std::vector<const Rank*> ranks;
};

// The folders of one attempt.
struct ProfileSources {
  const Attempts* attempts = nullptr;
  std::vector<ProfileSource> readable;
  // Nothing of these could be read, so they may belong to any attempt.
  std::vector<const Folder*> unreadable;
};

// Gives the timeline's sink all that is selected, one folder after another.
void replay(const ProfileSources& sources, Timeline& timeline);

// The GPU that a folder's series measures, with the ranks that have its bus id. Null for any other
// series.
const TimelineDevice* find_device(const ProfileSources& sources, const Folder& folder,
                                  std::string_view series_name, Timeline& timeline);

// The timeline must have been replayed.
RecordingCost measure_cost(const ProfileSources& sources, const Timeline& timeline);

}  // namespace ringside
