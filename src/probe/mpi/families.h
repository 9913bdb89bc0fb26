// Open MPI, MPICH and MPI 5's standard each have a binary interface, so handlers.cc is compiled for
// each.
#pragma once

#include "probe/hooks/module.h"

namespace ringside::probe::mpi {

// Null where the family was not built.
namespace open_mpi {
[[gnu::weak]] void install_hooks(const Module& library);
}
namespace mpich {
[[gnu::weak]] void install_hooks(const Module& library);
}
namespace standard {
[[gnu::weak]] void install_hooks(const Module& library);
}

}  // namespace ringside::probe::mpi
