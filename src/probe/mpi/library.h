// The job's MPI library, as one family's mpi.h describes it. We are not linked with it: its name
// differs between vendors, and it may have been loaded with RTLD_LOCAL.
#pragma once

#if RINGSIDE_MPI_IS_STANDARD
#include "probe/mpi/standard_abi.h"
#else
#include <mpi.h>
#endif

#include <cstdlib>

#include "probe/hooks/hook.h"
#include "probe/loaded_library.h"
#include "probe/mpi/calls.h"

namespace ringside::probe::mpi::RINGSIDE_MPI_FAMILY {

inline const void* in_library = nullptr;
inline bool has_sessions = false;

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

template <class Handle>
requires std::is_enum_v<Handle> std::uint64_t bits_of(Handle handle) {
  return static_cast<std::uint64_t>(handle);
}

// Our mpi.h may be older than sessions. Their handles are passed as a communicator's are.
using Session = MPI_Comm;

// An array on the stack, or on the heap if it is large. data() is null if memory has run out.
template <class Item>
class Scratch {
 public:
  explicit Scratch(int count)
      : heap_(count > kFew ? std::malloc(count * sizeof(Item)) : nullptr),
        is_large_(count > kFew) {}
  ~Scratch() { std::free(heap_); }
  Scratch(const Scratch&) = delete;
  Scratch& operator=(const Scratch&) = delete;

  Item* data() { return static_cast<Item*>(is_large_ ? heap_ : few_.data()); }

 private:
  static constexpr int kFew = 64;

  void* heap_;
  bool is_large_;
  alignas(Item) std::array<std::byte, kFew * sizeof(Item)> few_;
};

// `first_peer` is the number of the member that the program knows as rank 0.
inline Arrival arrival_of(const MPI_Status& status, int first_peer) {
  MPI_Count bytes = 0;
  RINGSIDE_PMPI(Get_elements_x)(&status, MPI_BYTE, &bytes);
  return {status.MPI_SOURCE >= 0 ? first_peer + status.MPI_SOURCE : kAny, status.MPI_TAG,
          static_cast<std::uint64_t>(std::max<MPI_Count>(bytes, 0))};
}

// Only a request can be cancelled. MPICH's probes leave that bit of the status as they found it.
inline Arrival arrival_of_request(const MPI_Status& status, int first_peer) {
  int cancelled = 0;
  RINGSIDE_PMPI(Test_cancelled)(&status, &cancelled);
  return cancelled != 0 ? Arrival{.is_cancelled = true} : arrival_of(status, first_peer);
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
