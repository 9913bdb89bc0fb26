// The job's MPI library, as one family's mpi.h describes it. We are not linked with it: its name
// differs between vendors, and it may have been loaded with RTLD_LOCAL.
#pragma once

#include <mpi.h>

#include "probe/hooks/hook.h"
#include "probe/loaded_library.h"
#include "probe/mpi/calls.h"

namespace ringside::probe::mpi::RINGSIDE_MPI_FAMILY {

inline const void* in_library = nullptr;

// The program's own copy of a variable comes first.
[[gnu::cold, gnu::noinline]] inline void* look_up(const char* name) {
  void* global = LoadedLibrary(nullptr).find<void>(name);
  return global != nullptr
             ? global
             : LoadedLibrary(path_containing(shared::load(in_library))).find<void>(name);
}

inline void* look_up_once(const char* name, void*& found) {
  if (rarely(shared::load(found) == nullptr)) shared::store(found, look_up(name));
  return shared::load(found);
}

#define RINGSIDE_MPI_SYMBOL(name)      \
  [] {                                 \
    static void* found = nullptr;      \
    return look_up_once(#name, found); \
  }()
#define RINGSIDE_PMPI(name) \
  reinterpret_cast<decltype(&PMPI_##name)>(RINGSIDE_MPI_SYMBOL(PMPI_##name))

// Open MPI's constants are the addresses of its variables.
#ifdef OMPI_PREDEFINED_GLOBAL
#undef OMPI_PREDEFINED_GLOBAL
#define OMPI_PREDEFINED_GLOBAL(type, global) static_cast<type>(RINGSIDE_MPI_SYMBOL(global))
#endif

inline std::uint64_t bits_of(int handle) { return static_cast<std::uint32_t>(handle); }
inline std::uint64_t bits_of(const void* handle) {
  return reinterpret_cast<std::uintptr_t>(handle);
}

// Asking about a type that the call ignores could raise an error that the job does not have.
inline std::uint64_t bytes_of(MPI_Count count, MPI_Datatype type) {
  MPI_Count size = 0;
  if (count <= 0 || bits_of(type) == 0 || type == MPI_DATATYPE_NULL) return 0;
  RINGSIDE_PMPI(Type_size_x)(type, &size);
  return static_cast<std::uint64_t>(count) *
         static_cast<std::uint64_t>(std::max<MPI_Count>(size, 0));
}

inline Arrival arrival_of(const MPI_Status& status) {
  MPI_Count bytes = 0;
  RINGSIDE_PMPI(Get_elements_x)(&status, MPI_BYTE, &bytes);
  return {status.MPI_SOURCE, status.MPI_TAG,
          static_cast<std::uint64_t>(std::max<MPI_Count>(bytes, 0))};
}

// Only a request can be cancelled. MPICH's probes leave that bit of the status as they found it.
inline Arrival arrival_of_request(const MPI_Status& status) {
  int cancelled = 0;
  RINGSIDE_PMPI(Test_cancelled)(&status, &cancelled);
  return cancelled != 0 ? Arrival{.is_cancelled = true} : arrival_of(status);
}

// A call that the library refuses for its arguments has not taken part.
[[gnu::noinline]] inline void retract_if_refused(std::uint64_t serial, int result) {
  if (result == MPI_SUCCESS) return;
  int kind = MPI_SUCCESS;
  RINGSIDE_PMPI(Error_class)(result, &kind);
  for (const int refusal :
       {MPI_ERR_ARG, MPI_ERR_BUFFER, MPI_ERR_COUNT, MPI_ERR_DIMS, MPI_ERR_GROUP, MPI_ERR_OP,
        MPI_ERR_RANK, MPI_ERR_ROOT, MPI_ERR_TAG, MPI_ERR_TOPOLOGY, MPI_ERR_TYPE}) {
    if (kind == refusal) retract(serial);
  }
}

inline void finish_or_retract(std::uint64_t serial, int result) {
  if (rarely(result != MPI_SUCCESS)) retract_if_refused(serial, result);
  finish(serial);
}

[[gnu::cold, gnu::noinline]] inline void note_error(const Hook& hook,
                                                    const Communicator* communicator, int result) {
  std::array<char, MPI_MAX_ERROR_STRING> message{};
  int length = 0;
  RINGSIDE_PMPI(Error_string)(result, message.data(), &length);
  // MPICH goes on with its own call stack.
  const std::string_view text = text_of(message);
  note_api_call(
      ApiAction::kCommunicate, hook.name, communicator, hook.return_address, result,
      {text.data(), std::min({text.size(), text.find('\n'), text.find(", error stack:")})});
}

inline int note_result(const Hook& hook, const Communicator* communicator, int result) {
  if (rarely(result != MPI_SUCCESS)) note_error(hook, communicator, result);
  return result;
}

}  // namespace ringside::probe::mpi::RINGSIDE_MPI_FAMILY
