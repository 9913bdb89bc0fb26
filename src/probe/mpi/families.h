// Open MPI and MPICH share no binary interface, so handlers.cc is compiled for each that was found.
#pragma once

#include <string_view>

namespace ringside::probe::mpi {

// `real` is any function of the job's library. Null where the family was not built.
namespace open_mpi {
[[gnu::weak]] void* find_handler(std::string_view name, const void* real);
}
namespace mpich {
[[gnu::weak]] void* find_handler(std::string_view name, const void* real);
}

}  // namespace ringside::probe::mpi
