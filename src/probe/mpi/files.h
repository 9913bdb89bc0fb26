// The handlers of the collective calls on files. Each rank reads and writes as much as it likes, so
// they have no counts.
#pragma once

#include <cstring>

#include "probe/mpi/creation.h"

namespace ringside::probe::mpi::RINGSIDE_MPI_FAMILY {

inline int open_file(const Hook& hook, MPI_Comm parent, const char* path, int mode, MPI_Info info,
                     MPI_File* file) {
  Posted creation;
  const int result = run_collective(hook, bits_of(parent), Function::kFileOpen, creation, parent,
                                    path, mode, info, file);
  if (result != MPI_SUCCESS) return result;
  open_on(parent, creation, bits_of(*file), CommunicatorKind::kFile, hook.name);
  const char* slash = std::strrchr(path, '/');
  name_communicator(bits_of(*file), slash != nullptr ? slash + 1 : path);
  return result;
}

template <Function Which, class... Arguments>
struct OnFile {
  static int blocking(const Hook& hook, MPI_File file, Arguments... arguments) {
    Posted posted;
    return run_collective(hook, bits_of(file), Which, posted, file, arguments...);
  }

  static int nonblocking(const Hook& hook, MPI_File file, Arguments... arguments,
                         MPI_Request* request) {
    const int result = hook.call(file, arguments..., request);
    const Communicator* known = find_communicator(bits_of(file));
    if (known == nullptr) return result;
    if (result == MPI_SUCCESS) {
      add_request(bits_of(*request), *known, moving(Which), hook.return_address, {});
    }
    return note_result(hook, known, result);
  }
};

// A read or a write, which may have an offset first and a status last.
template <class Count, Function Which, class... Status>
using Accessing = OnFile<Which, const void*, Count, MPI_Datatype, Status...>;
template <class Count, Function Which, class... Status>
using AccessingAt = OnFile<Which, MPI_Offset, const void*, Count, MPI_Datatype, Status...>;

}  // namespace ringside::probe::mpi::RINGSIDE_MPI_FAMILY
