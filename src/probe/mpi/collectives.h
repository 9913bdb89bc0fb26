// The handlers of a collective's three forms.
#pragma once

#include "probe/mpi/creation.h"

namespace ringside::probe::mpi::RINGSIDE_MPI_FAMILY {

// Ranks may start their persistent collectives in different orders, so each is recorded as a
// communicator. Its creation may not wait for the other ranks, and counts as open until the first
// use has ended.
[[gnu::noinline]] inline void add_persistent(const Hook& hook, const Communicator& parent,
                                             const Posted& creation, const Call& call,
                                             MPI_Request request) {
  open_copy(bits_of(request), parent, creation, CommunicatorKind::kRequest, hook.name);
  const Communicator* own = find_communicator(bits_of(request));
  if (own == nullptr) return finish(creation.serial);
  stop_waiting(creation.serial);
  add_request(bits_of(request), *own, call, hook.return_address,
              {.is_persistent = true, .companion = creation.serial});
}

template <auto Describe>
struct Collective;

template <class... Arguments, Call (*Describe)(On, Arguments...)>
struct Collective<Describe> {
  [[gnu::flatten]] static int blocking(const Hook& hook, Arguments... arguments, MPI_Comm handle) {
    Communicator* known = find_communicator(bits_of(handle));
    if (known == nullptr) return hook.call(arguments..., handle);
    const Call call = Describe({*known, handle}, arguments...);
    const Posted posted = call.uneven ? begin_in_full(*known, call, hook.return_address)
                                      : begin_blocking(*known, call, hook.return_address);
    const int result = hook.call(arguments..., handle);
    finish_or_retract(posted.serial, result);
    return note_result(hook, known, result);
  }

  static int nonblocking(const Hook& hook, Arguments... arguments, MPI_Comm handle,
                         MPI_Request* request) {
    const int result = hook.call(arguments..., handle, request);
    Communicator* known = find_communicator(bits_of(handle));
    if (known == nullptr) return result;
    if (result == MPI_SUCCESS) {
      add_request(bits_of(*request), *known, Describe({*known, handle}, arguments...),
                  hook.return_address, {});
    }
    return note_result(hook, known, result);
  }

  static int persistent(const Hook& hook, Arguments... arguments, MPI_Comm handle, MPI_Info info,
                        MPI_Request* request) {
    Communicator* known = find_communicator(bits_of(handle));
    if (known == nullptr) return hook.call(arguments..., handle, info, request);
    const Posted creation =
        begin_blocking(*known, moving(Function::kCreation), hook.return_address);
    const int result = hook.call(arguments..., handle, info, request);
    if (result == MPI_SUCCESS) {
      add_persistent(hook, *known, creation, Describe({*known, handle}, arguments...), *request);
    } else {
      finish_or_retract(creation.serial, result);
    }
    return note_result(hook, known, result);
  }
};

}  // namespace ringside::probe::mpi::RINGSIDE_MPI_FAMILY
