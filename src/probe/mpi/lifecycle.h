// The handlers of the calls that begin and end MPI and its sessions.
#pragma once

#include <pthread.h>

#include "probe/mpi/library.h"

namespace ringside::probe::mpi::RINGSIDE_MPI_FAMILY {

// The library deletes this attribute when it frees a communicator, by whichever call or language.
inline int attribute_key = MPI_KEYVAL_INVALID;
inline bool has_world = false;
// By their handles. The mutex guards these and the key, since any thread may begin a session.
inline HandleTable<Session, 256> open_sessions;
inline pthread_mutex_t sessions_mutex = PTHREAD_MUTEX_INITIALIZER;

class SessionsLock {
 public:
  SessionsLock() { pthread_mutex_lock(&sessions_mutex); }
  ~SessionsLock() { pthread_mutex_unlock(&sessions_mutex); }
  SessionsLock(const SessionsLock&) = delete;
  SessionsLock& operator=(const SessionsLock&) = delete;
};

inline void leave_session(const SessionsLock& /*lock*/) {
  end_session();
  if (!has_started()) RINGSIDE_PMPI(Comm_free_keyval)(&attribute_key);
}

inline int note_freed(MPI_Comm communicator, int /*key*/, void* /*value*/, void* /*state*/) {
  close_communicator(bits_of(communicator));
  if (communicator == MPI_COMM_SELF) {
    close_communicator(bits_of(MPI_COMM_WORLD));
    const SessionsLock lock;
    if (std::exchange(has_world, false)) leave_session(lock);
  }
  return MPI_SUCCESS;
}

// The child of MPI_Comm_idup cannot be given an attribute when it is first seen.
inline int copy_attribute(MPI_Comm old, int /*key*/, void* /*state*/, void* /*in*/, void* out,
                          int* copied) {
  *static_cast<void**>(out) = nullptr;
  *copied = old != MPI_COMM_SELF ? 1 : 0;
  return MPI_SUCCESS;
}

inline void create_key(const SessionsLock& /*lock*/) {
  if (attribute_key != MPI_KEYVAL_INVALID) return;
  RINGSIDE_PMPI(Comm_create_keyval)(copy_attribute, note_freed, &attribute_key, nullptr);
}

inline Communicator describe_intracommunicator(MPI_Comm handle, std::uint64_t id) {
  Communicator described;
  Rendezvous& place = described.place;
  RINGSIDE_PMPI(Comm_rank)(handle, &place.rank);
  RINGSIDE_PMPI(Comm_size)(handle, &place.size);
  place.id = place.size > 1 ? hash_pair(id, place.size) : random_id();
  described.peers.count = place.size;
  return described;
}

inline void open_with_attribute(MPI_Comm handle, const Communicator& described, const char* name) {
  // This comes first, since it deletes the attribute that a duplicate has inherited.
  RINGSIDE_PMPI(Comm_set_attr)(handle, attribute_key, nullptr);
  open_communicator(bits_of(handle), described, name);
}

// For a library that only passes calls on to another, whose hooks record them.
void stop_handling();

template <class... Arguments>
int initialize(const Hook& hook, Arguments... arguments) {
  const Start start = begin_start(hook.name, hook.return_address);
  const int result = hook.call(arguments...);
  int threads = MPI_THREAD_SINGLE;
  if (result == MPI_SUCCESS) RINGSIDE_PMPI(Query_thread)(&threads);
  const SessionsLock lock;
  if (!end_start(start, result, threads == MPI_THREAD_MULTIPLE)) {
    if (result == MPI_SUCCESS && !has_world) stop_handling();
    return result;
  }
  has_world = true;
  create_key(lock);
  open_with_attribute(MPI_COMM_WORLD, describe_intracommunicator(MPI_COMM_WORLD, id_of_job()),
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
  const SessionsLock lock;
  if (std::exchange(has_world, false)) end_session();
  return result;
}

inline int initialize_session(const Hook& hook, MPI_Info info, MPI_Errhandler handler,
                              Session* session) {
  // The library may change the environment that it is taken from.
  id_of_job();
  const int result = hook.call(info, handler, session);
  const SessionsLock lock;
  if (result == MPI_SUCCESS && open_sessions.put(bits_of(*session), *session) != nullptr) {
    begin_session();
    create_key(lock);
  }
  return result;
}

inline int finalize_session(const Hook& hook, Session* session) {
  note_api_call(ApiAction::kFinalize, hook.name, nullptr, hook.return_address, 0, {});
  if (session != nullptr) {
    const SessionsLock lock;
    if (const Session* known = open_sessions.find(bits_of(*session))) {
      open_sessions.erase(*known);
      leave_session(lock);
    }
  }
  return hook.call(session);
}

// All processes of the job, as a group that the caller frees; or MPI_GROUP_NULL.
inline MPI_Group group_of_job() {
  MPI_Group group = MPI_GROUP_NULL;
  const SessionsLock lock;
  if (has_world) RINGSIDE_PMPI(Comm_group)(MPI_COMM_WORLD, &group);
  if (has_world) return group;
  using FromSet = int (*)(Session, const char*, MPI_Group*);
  const auto from_set =
      reinterpret_cast<FromSet>(RINGSIDE_MPI_SYMBOL(PMPI_Group_from_session_pset));
  open_sessions.for_each([&](Session session) {
    if (group == MPI_GROUP_NULL) from_set(session, "mpi://WORLD", &group);
  });
  return group;
}

inline int abort_job(const Hook& hook, MPI_Comm communicator, int code) {
  note_api_call(ApiAction::kEndJob, hook.name, find_communicator(bits_of(communicator)),
                hook.return_address, code, {});
  return hook.call(communicator, code);
}

}  // namespace ringside::probe::mpi::RINGSIDE_MPI_FAMILY
