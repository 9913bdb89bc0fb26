// The handlers of the calls that begin and end MPI and its communicators. Ranks agree on a
// communicator's id without a message: a rank that is not recorded would never answer one.
#pragma once

#include <cinttypes>
#include <cstdio>
#include <tuple>

#include "probe/mpi/operations.h"

namespace ringside::probe::mpi::RINGSIDE_MPI_FAMILY {

// The library deletes this attribute when it frees a communicator, by whichever call or language.
inline int attribute_key = MPI_KEYVAL_INVALID;

inline int note_freed(MPI_Comm communicator, int /*key*/, void* /*value*/, void* /*state*/) {
  if (communicator == MPI_COMM_SELF) {
    close_all();
    RINGSIDE_PMPI(Comm_free_keyval)(&attribute_key);
  } else {
    close_communicator(bits_of(communicator));
  }
  return MPI_SUCCESS;
}

inline int copy_nothing(MPI_Comm /*old*/, int /*key*/, void* /*state*/, void* /*in*/, void* /*out*/,
                        int* copied) {
  *copied = 0;
  return MPI_SUCCESS;
}

inline Rendezvous place_in(MPI_Comm communicator, std::uint64_t id) {
  Rendezvous place;
  RINGSIDE_PMPI(Comm_rank)(communicator, &place.rank);
  RINGSIDE_PMPI(Comm_size)(communicator, &place.size);
  place.id = place.size > 1 ? hash_pair(id, place.size) : random_id();
  return place;
}

// Hashes the child's members. In Open MPI each lookup takes time in proportion to the parent's
// size, so only a few evenly spaced ranks are used.
inline std::uint64_t hash_members(MPI_Comm parent, MPI_Comm child) {
  constexpr int kLooks = 16;
  int size = 0;
  RINGSIDE_PMPI(Comm_size)(child, &size);
  std::array<int, kLooks> ranks{};
  for (int look = 0; look < kLooks; ++look) ranks[look] = look * (size - 1) / (kLooks - 1);
  std::array<int, kLooks> in_parent{};
  MPI_Group parents{};
  MPI_Group children{};
  RINGSIDE_PMPI(Comm_group)(parent, &parents);
  RINGSIDE_PMPI(Comm_group)(child, &children);
  RINGSIDE_PMPI(Group_translate_ranks)(children, kLooks, ranks.data(), parents, in_parent.data());
  RINGSIDE_PMPI(Group_free)(&children);
  RINGSIDE_PMPI(Group_free)(&parents);
  std::uint64_t hash = size;
  for (const int rank : in_parent) hash = hash_pair(hash, rank);
  return hash;
}

inline void open_child(MPI_Comm child, std::uint64_t id, const char* name) {
  open_communicator(bits_of(child), place_in(child, id), name);
  RINGSIDE_PMPI(Comm_set_attr)(child, attribute_key, nullptr);
}

template <class... Arguments>
int initialize(const Hook& hook, Arguments... arguments) {
  const Start start = begin_start(hook.name, hook.return_address);
  const int result = hook.call(arguments...);
  int threads = MPI_THREAD_SINGLE;
  if (result == MPI_SUCCESS) RINGSIDE_PMPI(Query_thread)(&threads);
  end_start(start, result, threads == MPI_THREAD_MULTIPLE);
  if (result != MPI_SUCCESS) return result;
  RINGSIDE_PMPI(Comm_create_keyval)(copy_nothing, note_freed, &attribute_key, nullptr);
  open_communicator(bits_of(MPI_COMM_WORLD), place_in(MPI_COMM_WORLD, start.world),
                    "MPI_COMM_WORLD");
  // MPI_Finalize begins by deleting these attributes, newest first, and libraries such as HDF5 make
  // their last collectives there. Ours is the oldest.
  RINGSIDE_PMPI(Comm_set_attr)(MPI_COMM_SELF, attribute_key, nullptr);
  return result;
}

// A rank that waits in MPI_Finalize counts as having left: others may work on as long as they like.
inline int finalize(const Hook& hook) {
  note_api_call(ApiAction::kFinalize, hook.name, nullptr, hook.return_address, 0, {});
  const int result = hook.call();
  // A callback that fails keeps ours from running.
  close_all();
  return result;
}

inline int abort_job(const Hook& hook, MPI_Comm communicator, int code) {
  note_api_call(ApiAction::kEndJob, hook.name, find_communicator(bits_of(communicator)),
                hook.return_address, code, {});
  return hook.call(communicator, code);
}

inline int set_name(const Hook& hook, MPI_Comm communicator, const char* name) {
  const int result = hook.call(communicator, name);
  if (result == MPI_SUCCESS) name_communicator(bits_of(communicator), name);
  return result;
}

// Only the new communicator's members call this, so it is not one of the parent's collectives.
inline int create_for_group(const Hook& hook, MPI_Comm parent, MPI_Group group, int tag,
                            MPI_Comm* child) {
  const Communicator* known = find_communicator(bits_of(parent));
  const int result = hook.call(parent, group, tag, child);
  if (known != nullptr && result == MPI_SUCCESS && *child != MPI_COMM_NULL) {
    const std::uint64_t kind =
        hash_pair(hash_pair(~known->place.id, tag), hash_members(parent, *child));
    open_child(*child, hash_pair(kind, count_creation(kind)), hook.name);
  }
  return note_result(hook, known, result);
}

template <class Signature>
struct Creating;

// The parent is the first argument, and the child the last.
template <class... Rest>
struct Creating<int(MPI_Comm, Rest...)> {
  static int handle(const Hook& hook, MPI_Comm parent, Rest... rest) {
    const Communicator* known = find_communicator(bits_of(parent));
    if (known == nullptr) return hook.call(parent, rest...);
    const Posted call = begin_blocking(*known, moving(Function::kCreation, 0), hook.return_address);
    const int result = hook.call(parent, rest...);
    finish_or_retract(call.serial, result);
    const MPI_Comm* child = std::get<sizeof...(Rest) - 1>(std::tuple(rest...));
    if (result == MPI_SUCCESS && call.sequence != 0 && *child != MPI_COMM_NULL) {
      decltype(CommunicatorSlot::name) name{};
      std::snprintf(name.data(), name.size(), "%s #%" PRIu64, hook.name, call.sequence);
      open_child(*child,
                 hash_pair(hash_pair(known->place.id, call.sequence), hash_members(parent, *child)),
                 name.data());
    }
    return note_result(hook, known, result);
  }
};

}  // namespace ringside::probe::mpi::RINGSIDE_MPI_FAMILY
