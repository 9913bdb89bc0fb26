// The handlers of the calls that create and synchronize windows. Puts and gets are not recorded.
#pragma once

#include <numeric>

#include "probe/mpi/creation.h"

namespace ringside::probe::mpi::RINGSIDE_MPI_FAMILY {

// `ParentAt` is the index of the communicator among the arguments. The window is the last.
template <int ParentAt, class... Arguments>
int create_window(const Hook& hook, Arguments... arguments) {
  const std::tuple all(arguments...);
  const MPI_Comm parent = std::get<ParentAt>(all);
  Posted creation;
  const int result =
      run_collective(hook, bits_of(parent), Function::kWinCreate, creation, arguments...);
  if (result == MPI_SUCCESS) {
    open_on(parent, creation, bits_of(*std::get<sizeof...(Arguments) - 1>(all)),
            CommunicatorKind::kWindow, hook.name);
  }
  return result;
}

inline int fence(const Hook& hook, int assertions, MPI_Win window) {
  Posted posted;
  return run_collective(hook, bits_of(window), Function::kWinFence, posted, assertions, window);
}

inline void find_in_window(MPI_Group group, MPI_Win window, Peers& peers) {
  int size = 0;
  if (bits_of(group) != 0 && group != MPI_GROUP_NULL) RINGSIDE_PMPI(Group_size)(group, &size);
  Scratch<int> ranks(size);
  peers.resize(ranks.data() != nullptr ? size : 0);
  if (peers.count == 0) return;
  std::iota(ranks.data(), ranks.data() + size, 0);
  OwnGroup all;
  RINGSIDE_PMPI(Win_get_group)(window, &all.handle);
  RINGSIDE_PMPI(Group_translate_ranks)(group, size, ranks.data(), all.handle, peers.list);
}

// One call of the library, recorded as one for each peer.
class CallsWithPeers {
 public:
  CallsWithPeers(const Hook& hook, const Communicator& window, Function function,
                 const Peers& peers)
      : serials_(peers.count), count_(serials_.data() != nullptr ? peers.count : 0) {
    for (int index = 0; index < count_; ++index) {
      Call call = moving(function, 0, peers[index]);
      call.detail = 1;
      serials_.data()[index] = call.peer >= 0 ? begin(hook, window, call) : 0;
    }
  }

  // An epoch that has failed to begin or end has signalled nobody.
  int end(int result) {
    for (int index = 0; index < count_; ++index) {
      if (result != MPI_SUCCESS) retract(serials_.data()[index]);
      finish(serials_.data()[index]);
    }
    return result;
  }

 private:
  Scratch<std::uint64_t> serials_;
  int count_;
};

inline Peers& peers_of_epoch(Communicator& window, Function function) {
  return is_among<Function::kWinPost, Function::kWinWait>(function) ? window.sources
                                                                    : window.targets;
}

// A post or a start.
template <Function Which>
int begin_epoch(const Hook& hook, MPI_Group group, int assertions, MPI_Win window) {
  Communicator* known = find_communicator(bits_of(window));
  if (known == nullptr) return hook.call(group, assertions, window);
  find_in_window(group, window, peers_of_epoch(*known, Which));
  CallsWithPeers calls(hook, *known, Which, peers_of_epoch(*known, Which));
  return note_result(hook, known, calls.end(hook.call(group, assertions, window)));
}

// A completion or a wait.
template <Function Which>
int end_epoch(const Hook& hook, MPI_Win window) {
  Communicator* known = find_communicator(bits_of(window));
  if (known == nullptr) return hook.call(window);
  CallsWithPeers calls(hook, *known, Which, peers_of_epoch(*known, Which));
  return note_result(hook, known, calls.end(hook.call(window)));
}

inline int test_epoch(const Hook& hook, MPI_Win window, int* has_ended) {
  const int result = hook.call(window, has_ended);
  const Communicator* known = find_communicator(bits_of(window));
  if (known == nullptr) return result;
  if (result == MPI_SUCCESS && *has_ended != 0) {
    CallsWithPeers(hook, *known, Function::kWinWait, known->sources).end(result);
  }
  return note_result(hook, known, result);
}

// `target` is nothing for all members.
template <class... Arguments>
int run_passive(const Hook& hook, MPI_Win window, Function function, std::optional<int> target,
                LockType type, Arguments... arguments) {
  const Communicator* known = find_communicator(bits_of(window));
  if (known == nullptr || target == int{MPI_PROC_NULL}) return hook.call(arguments..., window);
  Call call = moving(function, 0, target.value_or(kAny));
  call.detail = static_cast<std::int64_t>(type);
  const std::uint64_t serial = begin(hook, *known, call);
  const int result = hook.call(arguments..., window);
  finish(serial);
  return note_result(hook, known, result);
}

inline LockType type_of_lock(bool is_exclusive, int assertions) {
  if ((assertions & MPI_MODE_NOCHECK) != 0) return LockType::kUnchecked;
  return is_exclusive ? LockType::kExclusive : LockType::kShared;
}

inline int lock_one(const Hook& hook, int type, int target, int assertions, MPI_Win window) {
  return run_passive(hook, window, Function::kWinLock, target,
                     type_of_lock(type == MPI_LOCK_EXCLUSIVE, assertions), type, target,
                     assertions);
}

inline int lock_all(const Hook& hook, int assertions, MPI_Win window) {
  return run_passive(hook, window, Function::kWinLock, std::nullopt,
                     type_of_lock(false, assertions), assertions);
}

// An unlock or a flush.
template <Function Which>
int complete_one(const Hook& hook, int target, MPI_Win window) {
  return run_passive(hook, window, Which, target, {}, target);
}

template <Function Which>
int complete_all(const Hook& hook, MPI_Win window) {
  return run_passive(hook, window, Which, std::nullopt, {});
}

}  // namespace ringside::probe::mpi::RINGSIDE_MPI_FAMILY
