#include "probe/mpi/families.h"

#include <unistd.h>

#include "base/environment.h"
#include "probe/hooks/hook.h"
#include "probe/hooks/libraries.h"
#include "probe/mpi/calls.h"

namespace ringside::probe {
namespace {

// An address within an MPI library that cannot be recorded.
const void* unrecorded = nullptr;
const char* why_unrecorded = "";

// MPI_Init and MPI_Init_thread have the same signature in every MPI.
template <class... Rest>
int initialize_unrecorded(const Hook& hook, int* count, char*** arguments, Rest... rest) {
  const int result = hook.call(count, arguments, rest...);
  // A library may only pass calls on to another, which has its own hooks.
  if (!mpi::has_started() && launcher_rank() <= 0) {
    dprintf(STDERR_FILENO, "ringside: MPI calls are not recorded: %s\n", why_unrecorded);
  }
  return result;
}

}  // namespace

void hook_mpi(const Module& library) {
  // MPI 5 prescribes this name for a library with its standard interface, whatever is inside.
  const bool is_native = std::strstr(library.path(), "libmpi_abi") == nullptr;
  // Each family's mpi.h makes programs refer to these.
  const bool is_open_mpi = is_native && library.defines("ompi_mpi_comm_world");
  const bool is_mpich = is_native && !is_open_mpi && library.defines("MPIR_Dup_fn");
  // Drafts of that interface had other constants, and lacked this function.
  const bool is_standard = !is_native && library.defines("PMPI_Abi_get_fortran_booleans");
  auto* install = is_open_mpi   ? mpi::open_mpi::install_hooks
                  : is_mpich    ? mpi::mpich::install_hooks
                  : is_standard ? mpi::standard::install_hooks
                                : nullptr;
  if (install != nullptr) return install(library);
  if (is_redirected(Module::containing(unrecorded), "MPI_Init")) return;
  why_unrecorded = is_open_mpi ? "this Ringside was built without Open MPI's headers"
                   : is_mpich  ? "this Ringside was built without MPICH's headers"
                   : is_standard
                       ? "this Ringside was built without MPI"
                       : "the library's binary interface is not Open MPI's, MPICH's or MPI 5's";
  unrecorded = library.find<void>("MPI_Init");
  hook_entry<"MPI_Init", initialize_unrecorded<>>().install(library);
  hook_entry<"MPI_Init_thread", initialize_unrecorded<int, int*>>().install(library);
  rebind_references(library);
}

}  // namespace ringside::probe
