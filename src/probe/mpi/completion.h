// The handlers of the calls that start, wait for and test requests.
#pragma once

#include <climits>
#include <tuple>

#include "probe/mpi/library.h"
#include "probe/mpi/polling.h"

namespace ringside::probe::mpi::RINGSIDE_MPI_FAMILY {

// One wait or test. Only its status says what a receive got, so it gets one even if the program
// wants none. It looks at `most` open requests beforehand, and at others only if they complete: a
// program may poll thousands at a time.
class Completion {
 public:
  static constexpr int kAll = INT_MAX;
  static constexpr int kFew = 32;

  Completion(bool blocks, int most, int count, const MPI_Request* requests, MPI_Status* statuses,
             bool are_ignored)
      : watched_(count), own_statuses_(are_ignored ? count : 0), statuses_(statuses) {
    if (!blocks) test_.emplace();
    if (requests == nullptr || watched_.data() == nullptr || own_statuses_.data() == nullptr) {
      return;
    }
    count_ = std::max(count, 0);
    const std::uint64_t none = bits_of(MPI_REQUEST_NULL);
    Watched* watched = watched_.data();
    bool needs_statuses = false;
    for (; looked_at_ < count_ && most > 0; ++looked_at_) {
      const std::uint64_t handle = bits_of(requests[looked_at_]);
      watched[looked_at_] = handle != none ? watch_request(handle, blocks) : Watched();
      most -= watched[looked_at_].serial != 0 ? 1 : 0;
      needs_statuses = needs_statuses || watched[looked_at_].has_arrival;
    }
    for (int index = looked_at_; index < count_; ++index) {
      watched[index].handle = bits_of(requests[index]);
    }
    if (looked_at_ < count_) last_serial_ = last_serial();
    if (are_ignored && (needs_statuses || looked_at_ < count_)) statuses_ = own_statuses_.data();
  }
  ~Completion() {
    for (int index = 0; index < looked_at_; ++index) {
      const Watched& open = watched_.data()[index];
      for (const std::uint64_t serial : {open.serial, open.companion}) {
        if (serial != 0) test_ ? test_->note_miss(serial) : stop_waiting(serial);
      }
    }
  }
  Completion(const Completion&) = delete;
  Completion& operator=(const Completion&) = delete;

  MPI_Status* statuses() const { return statuses_; }

  int wait_for_all(const Hook& hook, int count, MPI_Request* requests) {
#ifdef OPEN_MPI
    // Sessions came with Open MPI 5.
    if (has_sessions && count_ > 0 && statuses_ == own_statuses_.data()) {
      return wait_without_statuses(hook, requests);
    }
#endif
    return hook.call(count, requests, statuses_);
  }

  void note(int request, int status) {
    if (request < 0 || request >= count_) return;
    Watched watched = std::exchange(watched_.data()[request], {});
    if (request >= looked_at_) watched = watch_request(watched.handle, false);
    // Another thread has been given the handle meanwhile.
    if (request >= looked_at_ && watched.posted > last_serial_) return;
    finish_request(watched, watched.has_arrival ? std::optional(arrival_of_request(
                                                      statuses_[status], watched.first_peer))
                                                : std::nullopt);
  }
  void note_all() {
    for (int index = 0; index < count_; ++index) note(index, index);
  }

 private:
#ifdef OPEN_MPI
  // Open MPI 5's MPI_Waitall overlooks some errors unless it is given statuses, so ours could end a
  // job that goes on without them. It gets none, but a generalized request before the program's.
  // Its callback reads the statuses when the wait is over and no request has been freed yet.
  int wait_without_statuses(const Hook& hook, MPI_Request* requests) {
    Scratch<MPI_Request> scratch(count_ + 1);
    MPI_Request* extended = scratch.data();
    auto read = [&] { read_statuses(extended + 1); };
    const auto query = [](void* state, MPI_Status* /*status*/) -> int {
      (*static_cast<decltype(read)*>(state))();
      return MPI_SUCCESS;
    };
    const auto ignore = [](auto...) -> int { return MPI_SUCCESS; };
    if (extended == nullptr ||
        RINGSIDE_PMPI(Grequest_start)(query, ignore, ignore, &read, extended) != MPI_SUCCESS) {
      return hook.call(count_, requests, statuses_);
    }
    RINGSIDE_PMPI(Grequest_complete)(extended[0]);
    std::copy_n(requests, count_, extended + 1);
    const int result = hook.call(count_ + 1, extended, MPI_STATUSES_IGNORE);
    std::copy_n(extended + 1, count_, requests);
    return result;
  }

  // Only an error leaves a request pending. Asking about one makes progress, so we stop there.
  void read_statuses(const MPI_Request* requests) {
    int is_complete = 1;
    for (int index = 0; index < count_; ++index) {
      if (!watched_.data()[index].has_arrival) continue;
      MPI_Status& status = statuses_[index] = {};
      status.MPI_SOURCE = MPI_ANY_SOURCE;
      status.MPI_TAG = MPI_ANY_TAG;
      if (is_complete == 0) continue;
      RINGSIDE_PMPI(Request_get_status)(requests[index], &is_complete, &status);
    }
  }
#endif

  // Empty in a wait.
  std::optional<Test> test_;
  Scratch<Watched> watched_;
  Scratch<MPI_Status> own_statuses_;
  MPI_Status* statuses_;
  int count_ = 0;
  int looked_at_ = 0;
  std::uint64_t last_serial_ = 0;
};

// A test has a flag where its wait has nothing.
inline bool is_done() { return true; }
inline bool is_done(const int* flag) { return *flag != 0; }

template <class... Flag>
struct Completing {
  static constexpr bool blocks() { return sizeof...(Flag) == 0; }

  static int one(const Hook& hook, MPI_Request* request, Flag... flag, MPI_Status* status) {
    Completion completion(blocks(), 1, 1, request, status, status == MPI_STATUS_IGNORE);
    const int result = hook.call(request, flag..., completion.statuses());
    if (result == MPI_SUCCESS && is_done(flag...)) completion.note_all();
    return note_result(hook, nullptr, result);
  }

  static int all(const Hook& hook, int count, MPI_Request* requests, Flag... flag,
                 MPI_Status* statuses) {
    Completion completion(blocks(), blocks() ? Completion::kAll : Completion::kFew, count, requests,
                          statuses, statuses == MPI_STATUSES_IGNORE);
    const int result = blocks() ? completion.wait_for_all(hook, count, requests)
                                : hook.call(count, requests, flag..., completion.statuses());
    if (result == MPI_SUCCESS && is_done(flag...)) completion.note_all();
    return note_result(hook, nullptr, result);
  }

  static int any(const Hook& hook, int count, MPI_Request* requests, int* index, Flag... flag,
                 MPI_Status* status) {
    Completion completion(blocks(), Completion::kFew, count, requests, status,
                          status == MPI_STATUS_IGNORE);
    const int result = hook.call(count, requests, index, flag..., completion.statuses());
    if (result == MPI_SUCCESS && is_done(flag...)) completion.note(*index, 0);
    return note_result(hook, nullptr, result);
  }

  static int some(const Hook& hook, int count, MPI_Request* requests, int* done, int* indexes,
                  MPI_Status* statuses) {
    Completion completion(blocks(), Completion::kFew, count, requests, statuses,
                          statuses == MPI_STATUSES_IGNORE);
    const int result = hook.call(count, requests, done, indexes, completion.statuses());
    for (int index = 0; result == MPI_SUCCESS && index < *done; ++index) {
      completion.note(indexes[index], index);
    }
    return note_result(hook, nullptr, result);
  }
};

// For the tests that leave the request as it is.
template <class... Arguments>
int look_at_request(const Hook& hook, MPI_Request request, Arguments... arguments) {
  const Test test;
  const int result = hook.call(request, arguments...);
  if (result == MPI_SUCCESS && !is_done(std::get<int*>(std::tuple(arguments...)))) {
    if (const auto serial = watch_request(bits_of(request), false).serial) test.note_miss(serial);
  }
  return note_result(hook, nullptr, result);
}

inline int start_one(const Hook& hook, MPI_Request* request) {
  const int result = hook.call(request);
  if (result == MPI_SUCCESS) start_request(bits_of(*request));
  return note_result(hook, nullptr, result);
}

inline int start_all(const Hook& hook, int count, MPI_Request* requests) {
  const int result = hook.call(count, requests);
  for (int index = 0; result == MPI_SUCCESS && index < count; ++index) {
    start_request(bits_of(requests[index]));
  }
  return note_result(hook, nullptr, result);
}

inline int free_one(const Hook& hook, MPI_Request* request) {
  if (request != nullptr) {
    free_request(bits_of(*request));
    // A persistent collective has one of its own.
    close_communicator(bits_of(*request));
  }
  return note_result(hook, nullptr, hook.call(request));
}

}  // namespace ringside::probe::mpi::RINGSIDE_MPI_FAMILY
