#pragma once

#include "format/ring.h"

namespace ringside::probe::nccl {

// Whether to ask for kernel events, now that the ring's newest communicator has been created. Once
// off, they stay off.
KernelEvents choose_kernel_events(const Ring& ring);

}  // namespace ringside::probe::nccl
