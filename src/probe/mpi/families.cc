#include "probe/mpi/families.h"

#include <unistd.h>

#include "probe/hooks/hook.h"
#include "probe/loaded_library.h"

namespace ringside::probe {
namespace {

// Both calls are allowed before MPI_Init.
bool has_mpich_interface(const LoadedLibrary& library) {
  // MPI 5's standard interface is another, though the library keeps its name.
  int major = -1;
  int minor = -1;
  if (auto* get_abi = library.find<int(int*, int*)>("PMPI_Abi_get_version")) {
    get_abi(&major, &minor);
  }
  auto* get_version = library.find<int(char*, int*)>("PMPI_Get_library_version");
  std::array<char, 8193> version{};
  int length = 0;
  if (major > 0 || get_version == nullptr || get_version(version.data(), &length) != 0) {
    return false;
  }
  const auto has = [&](const char* word) { return std::strstr(version.data(), word) != nullptr; };
  return has("MPICH") || has("MVAPICH") || has("Intel(R) MPI");
}

}  // namespace

void* find_mpi_handler(std::string_view name, const void* real) {
  const LoadedLibrary library(path_containing(real));
  const bool is_open_mpi = library.defines("ompi_mpi_comm_world");
  const bool is_mpich = !is_open_mpi && has_mpich_interface(library);
  auto* find =
      is_open_mpi ? mpi::open_mpi::find_handler : (is_mpich ? mpi::mpich::find_handler : nullptr);
  if (find != nullptr) return find(name, real);
  if (name.starts_with("MPI_Init") && launcher_rank() <= 0) {
    dprintf(STDERR_FILENO, "ringside: MPI calls are not recorded: %s\n",
            is_open_mpi ? "this Ringside was built without Open MPI's headers"
            : is_mpich  ? "this Ringside was built without MPICH's headers"
                        : "the library has neither Open MPI's binary interface nor MPICH's");
  }
  return nullptr;
}

}  // namespace ringside::probe
