// The host probe's side of probe/gpu/activity.h.
#pragma once

namespace ringside::host {

// In the child of a fork.
void forget_parents_gpu_activity();

}  // namespace ringside::host
