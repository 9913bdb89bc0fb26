// Which of a rank's calls are unfinished. No single event says so: marks on the stream can be
// off, proxy events exist only on a network, and some calls have neither.
#pragma once

#include "diagnosis/scene.h"

namespace ringside {

LaneKey lane_of(const Wait& wait);

// Fills in the standing's waits from `candidates`, the rank's calls in order. The scene need only
// know how many calls each rank has made.
void find_waits(const Scene& scene, const Rank& rank, std::vector<Wait> candidates,
                Standing& standing);

}  // namespace ringside
