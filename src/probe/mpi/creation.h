// The handlers of the calls that create communicators. Ranks agree on a communicator's id without a
// message: a rank that is not recorded would never answer one.
#pragma once

#include <cinttypes>
#include <climits>
#include <cstdio>
#include <tuple>

#include "probe/mpi/lifecycle.h"
#include "probe/mpi/messages.h"

namespace ringside::probe::mpi::RINGSIDE_MPI_FAMILY {

// Frees a group that the library has given us.
struct OwnGroup {
  explicit OwnGroup(MPI_Group given = MPI_GROUP_NULL) : handle(given) {}
  explicit OwnGroup(MPI_Comm communicator, int (*get)(MPI_Comm, MPI_Group*)) {
    get(communicator, &handle);
  }
  ~OwnGroup() {
    if (handle != MPI_GROUP_NULL) RINGSIDE_PMPI(Group_free)(&handle);
  }
  OwnGroup(const OwnGroup&) = delete;
  OwnGroup& operator=(const OwnGroup&) = delete;

  MPI_Group handle = MPI_GROUP_NULL;
};

// A group, as a part of a larger one.
struct Members {
  std::uint64_t hash = 0;
  int first = 0;
  int count = 0;
};

// Hashes evenly spaced members: all of them, as far as `most` and the cost allow. Returns nothing
// if one is not in the whole, such as a process that was spawned.
inline std::optional<Members> find_members(MPI_Group part, MPI_Group whole, int most = INT_MAX) {
  // In Open MPI, each lookup walks through the whole.
  constexpr int kMostSteps = 2048 * 2048;
  constexpr int kFewestLooks = 16;
  if (bits_of(part) == 0 || part == MPI_GROUP_NULL || whole == MPI_GROUP_NULL) return std::nullopt;
  int size = 0;
  int size_of_whole = 0;
  RINGSIDE_PMPI(Group_size)(part, &size);
  RINGSIDE_PMPI(Group_size)(whole, &size_of_whole);
  if (size <= 0 || size_of_whole <= 0) return std::nullopt;
  const int looks = std::min({size, most, std::max(kMostSteps / size_of_whole, kFewestLooks)});
  Members members{static_cast<std::uint64_t>(size), 0, size};
  for (int look = 0; look < looks; ++look) {
    const auto rank = static_cast<int>(std::int64_t{look} * (size - 1) / std::max(looks - 1, 1));
    int in_whole = MPI_UNDEFINED;
    RINGSIDE_PMPI(Group_translate_ranks)(part, 1, &rank, whole, &in_whole);
    if (in_whole < 0) return std::nullopt;
    if (look == 0) members.first = in_whole;
    members.hash = hash_pair(members.hash, in_whole);
  }
  return members;
}

// The group whose first member has the lower rank in the job comes first. The id is only that of
// the two groups.
inline std::optional<Communicator> describe_intercommunicator(MPI_Comm handle) {
  const OwnGroup job(group_of_job());
  const auto local = find_members(OwnGroup(handle, RINGSIDE_PMPI(Comm_group)).handle, job.handle);
  const auto remote =
      find_members(OwnGroup(handle, RINGSIDE_PMPI(Comm_remote_group)).handle, job.handle);
  if (!local || !remote) return std::nullopt;
  const bool is_first = local->first < remote->first;
  Communicator described;
  described.kind = CommunicatorKind::kInter;
  described.peers = {is_first ? local->count : 0, remote->count};
  Rendezvous& place = described.place;
  RINGSIDE_PMPI(Comm_rank)(handle, &place.rank);
  place.rank += is_first ? 0 : remote->count;
  place.size = local->count + remote->count;
  place.id = is_first ? hash_pair(local->hash, remote->hash) : hash_pair(remote->hash, local->hash);
  return described;
}

// For a creation that has no sequence number in a parent.
inline std::uint64_t next_id_of(std::uint64_t kind) {
  return hash_pair(kind, count_creation(kind));
}

using Name = decltype(CommunicatorSlot::name);

inline Name name_of_child(const char* function, const Posted& creation) {
  Name name{};
  std::snprintf(name.data(), name.size(), "%s #%" PRIu64, function, creation.sequence);
  return name;
}

// Opens one that has the members of its parent.
inline void open_copy(std::uint64_t handle, const Communicator& parent, const Posted& creation,
                      CommunicatorKind kind, const char* function) {
  if (creation.sequence == 0) return;
  Communicator copy = parent;
  copy.place.id = hash_pair(parent.place.id, creation.sequence);
  copy.kind = kind;
  open_communicator(handle, copy, name_of_child(function, creation).data());
}

[[gnu::noinline]] inline void open_child(const Hook& hook, const Communicator& known,
                                         MPI_Comm parent, const Posted& creation, MPI_Comm child) {
  if (creation.sequence == 0 || child == MPI_COMM_NULL) return;
  const std::uint64_t id = hash_pair(known.place.id, creation.sequence);
  int is_inter = 0;
  RINGSIDE_PMPI(Comm_test_inter)(child, &is_inter);
  std::optional<Communicator> described;
  if (is_inter != 0) {
    described = describe_intercommunicator(child);
    if (described) described->place.id = hash_pair(id, described->place.id);
  } else if (known.is_inter()) {
    described = describe_intracommunicator(child, id);
  } else if (const auto members =
                 find_members(OwnGroup(child, RINGSIDE_PMPI(Comm_group)).handle,
                              OwnGroup(parent, RINGSIDE_PMPI(Comm_group)).handle, 1)) {
    // The children of one call share no member, so the first tells them apart.
    described = describe_intracommunicator(child, hash_pair(id, members->hash));
  }
  if (described) open_with_attribute(child, *described, name_of_child(hook.name, creation).data());
}

template <class... Middle>
struct Creating {
  static int blocking(const Hook& hook, MPI_Comm parent, Middle... middle, MPI_Comm* child) {
    const Communicator* known = find_communicator(bits_of(parent));
    if (known == nullptr) return hook.call(parent, middle..., child);
    const Posted call = begin_blocking(*known, moving(Function::kCreation), hook.return_address);
    const int result = hook.call(parent, middle..., child);
    finish_or_retract(call.serial, result);
    if (result == MPI_SUCCESS) open_child(hook, *known, parent, call, *child);
    return note_result(hook, known, result);
  }

  // The duplicate is opened at once, since the program may learn of its completion in many ways.
  static int nonblocking(const Hook& hook, MPI_Comm parent, Middle... middle, MPI_Comm* child,
                         MPI_Request* request) {
    const int result = hook.call(parent, middle..., child, request);
    const Communicator* known = find_communicator(bits_of(parent));
    if (known == nullptr) return result;
    if (result == MPI_SUCCESS) {
      const Posted call = add_request(bits_of(*request), *known, moving(Function::kCreation),
                                      hook.return_address, {});
      open_copy(bits_of(*child), *known, call, known->kind, hook.name);
    }
    return note_result(hook, known, result);
  }
};

inline void open_between_groups(const Hook& hook, MPI_Comm child, std::uint64_t tag) {
  std::optional<Communicator> described = describe_intercommunicator(child);
  if (!described) return;
  described->place.id = next_id_of(hash_pair(hash_pair(id_of_job(), tag), described->place.id));
  open_with_attribute(child, *described, hook.name);
}

// It is a collective of each group, in which the two leaders exchange a message.
inline int create_intercommunicator(const Hook& hook, MPI_Comm local, int leader, MPI_Comm bridge,
                                    int remote_leader, int tag, MPI_Comm* child) {
  const Communicator* known = find_communicator(bits_of(local));
  std::array<std::uint64_t, 3> serials{};
  if (known != nullptr) serials[0] = begin(hook, *known, moving(Function::kCreation));
  int rank = known != nullptr ? known->place.rank : 0;
  // Both leaders must record the exchange, or neither.
  if (known == nullptr && has_started() && bits_of(local) != 0 && local != MPI_COMM_NULL) {
    RINGSIDE_PMPI(Comm_rank)(local, &rank);
  }
  if (const Communicator* over = rank == leader ? find_communicator(bits_of(bridge)) : nullptr) {
    serials[1] = begin(hook, *over, untyped_message(Function::kSend, *over, 0, remote_leader, tag));
    serials[2] = begin(hook, *over, untyped_message(Function::kRecv, *over, 0, remote_leader, tag));
  }
  const int result = hook.call(local, leader, bridge, remote_leader, tag, child);
  for (const std::uint64_t serial : serials) finish_or_retract(serial, result);
  // Only the leaders need have the same tag.
  if (result == MPI_SUCCESS && has_started()) open_between_groups(hook, *child, 0);
  return note_result(hook, known, result);
}

// Runs a creation that only the group's members call. Returns its result, and an id that they
// share; or 0. `kind` tells it from those that other threads make of the same group.
template <class Run>
std::pair<int, std::uint64_t> meet_in_group(const Hook& hook, MPI_Group group, MPI_Group whole,
                                            std::uint64_t kind, Run run) {
  Rendezvous place{.rank = MPI_UNDEFINED};
  const std::optional<Members> members = find_members(group, whole);
  if (members) RINGSIDE_PMPI(Group_rank)(group, &place.rank);
  if (!members || place.rank == MPI_UNDEFINED) return {note_result(hook, nullptr, run()), 0};
  place.size = members->count;
  place.id = next_id_of(hash_pair(kind, members->hash));
  const std::uint64_t serial =
      begin_api_call(ApiAction::kCreate, hook.name, place, hook.return_address);
  const int result = run();
  end_api_call(serial, result);
  return {result, result == MPI_SUCCESS ? place.id : 0};
}

inline int create_for_group(const Hook& hook, MPI_Comm parent, MPI_Group group, int tag,
                            MPI_Comm* child) {
  const auto run = [&] { return hook.call(parent, group, tag, child); };
  const Communicator* known = find_communicator(bits_of(parent));
  if (known == nullptr) return run();
  const auto [result, id] =
      meet_in_group(hook, group, OwnGroup(parent, RINGSIDE_PMPI(Comm_group)).handle,
                    hash_pair(~known->place.id, tag), run);
  if (id != 0) open_with_attribute(*child, describe_intracommunicator(*child, id), hook.name);
  return result;
}

inline std::uint64_t hash_tag(const char* tag) {
  std::uint64_t hash = id_of_job();
  for (; tag != nullptr && *tag != '\0'; ++tag) hash = hash_pair(hash, *tag);
  return hash;
}

inline int create_from_group(const Hook& hook, MPI_Group group, const char* tag, MPI_Info info,
                             MPI_Errhandler handler, MPI_Comm* child) {
  const auto run = [&] { return hook.call(group, tag, info, handler, child); };
  const auto [result, id] =
      meet_in_group(hook, group, OwnGroup(group_of_job()).handle, hash_tag(tag), run);
  if (id != 0) {
    open_with_attribute(*child, describe_intracommunicator(*child, id),
                        tag != nullptr && *tag != '\0' ? tag : hook.name);
  }
  return result;
}

inline int create_from_groups(const Hook& hook, MPI_Group local, int leader, MPI_Group remote,
                              int remote_leader, const char* tag, MPI_Info info,
                              MPI_Errhandler handler, MPI_Comm* child) {
  const auto run = [&] {
    return hook.call(local, leader, remote, remote_leader, tag, info, handler, child);
  };
  const int result =
      meet_in_group(hook, local, OwnGroup(group_of_job()).handle, ~hash_tag(tag), run).first;
  if (result == MPI_SUCCESS && *child != MPI_COMM_NULL) {
    open_between_groups(hook, *child, hash_tag(tag));
  }
  return result;
}

// Of a communicator or a window.
template <class Handle>
int set_name(const Hook& hook, Handle handle, const char* name) {
  const int result = hook.call(handle, name);
  if (result == MPI_SUCCESS) name_communicator(bits_of(handle), name);
  return result;
}

// Runs a collective that has nothing to compare but its function. `posted` gets its numbers.
template <class... Arguments>
int run_collective(const Hook& hook, std::uint64_t on, Function function, Posted& posted,
                   Arguments... arguments) {
  const Communicator* known = find_communicator(on);
  if (known == nullptr) return hook.call(arguments...);
  posted = begin_blocking(*known, moving(function), hook.return_address);
  const int result = hook.call(arguments...);
  finish_or_retract(posted.serial, result);
  return note_result(hook, known, result);
}

// Opens a window or a file, if its parent is recorded.
inline void open_on(MPI_Comm parent, const Posted& creation, std::uint64_t handle,
                    CommunicatorKind kind, const char* function) {
  close_communicator(handle);
  if (const Communicator* known = find_communicator(bits_of(parent))) {
    open_copy(handle, *known, creation, kind, function);
  }
}

// Frees a window, closes a file or disconnects a communicator.
template <class Handle, Function Which>
int close_collectively(const Hook& hook, Handle* handle) {
  const std::uint64_t bits = handle != nullptr ? bits_of(*handle) : 0;
  const Communicator* known = find_communicator(bits);
  if (known == nullptr) return hook.call(handle);
  // Another thread may be given the handle before the call has returned.
  const Communicator closing = take_out(*known);
  const Posted posted = begin_blocking(closing, moving(Which), hook.return_address);
  const int result = hook.call(handle);
  finish_or_retract(posted.serial, result);
  note_result(hook, &closing, result);
  if (result != MPI_SUCCESS && bits_of(*handle) == bits) {
    put_back(bits, closing);
  } else {
    close_taken(closing);
  }
  return result;
}

}  // namespace ringside::probe::mpi::RINGSIDE_MPI_FAMILY
