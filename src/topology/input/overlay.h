#pragma once

#include "topology/machine.h"

namespace ringside::topology {

// Applies NCCL_TOPO_FILE as the libraries do: the PCI tree and speeds are the file's, and the GPUs
// and ports are those detected. A detected device that the file lacks keeps its own branch.
Machine lay_over(Machine file, const Machine& found);

}  // namespace ringside::topology
