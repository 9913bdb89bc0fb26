// Which calls hold a rank's host, as MPI's do. That much is recorded, but not which of the requests
// of one wait are complete already.
#pragma once

#include "diagnosis/scene.h"

namespace ringside {

// Of `candidates`, a rank's calls that run on the host. The scene need only know what calls each
// rank has made.
std::vector<Wait> find_host_waits(const Scene& scene, const std::vector<Wait>& candidates);

}  // namespace ringside
