// Which library is calling, and which GPU it is setting up. Not for hot paths.
#pragma once

#include "probe/process.h"

namespace ringside::probe::nccl {

// `address` is any address inside the library.
LibraryIdentity identify_library(const void* address, int abi);

// The PCI bus id of the calling thread's GPU, or "". Loads nothing that the job has not loaded.
BusId current_bus_id(const void* address, Vendor vendor);

}  // namespace ringside::probe::nccl
