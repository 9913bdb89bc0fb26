// The handlers of sends, receives and probes. `Count` is as in operations.h.
#pragma once

#include "probe/mpi/operations.h"
#include "probe/mpi/polling.h"

namespace ringside::probe::mpi::RINGSIDE_MPI_FAMILY {

// With MPI_PROC_NULL the function is unknown, and the call is not recorded.
inline Call untyped_message(Function function, const Communicator& communicator,
                            std::uint64_t bytes, int peer, int tag) {
  if (peer == MPI_PROC_NULL) return {};
  Call call = moving(function, bytes, peer == MPI_ANY_SOURCE ? kAny : communicator.peers[peer]);
  call.detail = tag == MPI_ANY_TAG ? kAny : tag;
  return call;
}

inline Call message(Function function, const Communicator& communicator, MPI_Count count,
                    MPI_Datatype type, int peer, int tag) {
  if (peer == MPI_PROC_NULL) return {};
  Call call = untyped_message(function, communicator, bytes_of(count, type), peer, tag);
  if (call.count > 0) call.datatype = element_of(type);
  call.count >>= std::countr_zero(size_of(call.datatype));
  return call;
}

inline std::uint64_t begin(const Hook& hook, const Communicator& communicator, const Call& call) {
  if (call.function == Function::kUnknown) return 0;
  if (call.is_buffered) return begin_in_full(communicator, call, hook.return_address).serial;
  return begin_blocking(communicator, call, hook.return_address).serial;
}

// Runs `call` with a status, and ends the receive by it.
template <class Run>
int receive(const Hook& hook, const Communicator& communicator, const Call& call,
            MPI_Status* status, Run run) {
  const std::uint64_t serial = begin(hook, communicator, call);
  MPI_Status own{};
  if (serial != 0 && status == MPI_STATUS_IGNORE) status = &own;
  const int result = run(status);
  if (serial != 0) {
    retract_if_refused(serial, result);
    Arrival arrival =
        result == MPI_SUCCESS ? arrival_of(*status, communicator.peers.first) : Arrival();
    if (call.function == Function::kProbe) arrival.bytes = 0;
    finish(serial, arrival);
  }
  return note_result(hook, &communicator, result);
}

template <class Count, bool IsBuffered>
int blocking_send(const Hook& hook, const void* data, Count count, MPI_Datatype type, int peer,
                  int tag, MPI_Comm handle) {
  const Communicator* known = find_communicator(bits_of(handle));
  if (known == nullptr) return hook.call(data, count, type, peer, tag, handle);
  Call call = message(Function::kSend, *known, count, type, peer, tag);
  call.is_buffered = IsBuffered;
  const std::uint64_t serial = begin(hook, *known, call);
  const int result = hook.call(data, count, type, peer, tag, handle);
  finish_or_retract(serial, result);
  return note_result(hook, known, result);
}

template <class Count>
int blocking_receive(const Hook& hook, void* data, Count count, MPI_Datatype type, int peer,
                     int tag, MPI_Comm handle, MPI_Status* status) {
  const auto run = [&](MPI_Status* kept) {
    return hook.call(data, count, type, peer, tag, handle, kept);
  };
  const Communicator* known = find_communicator(bits_of(handle));
  if (known == nullptr) return run(status);
  return receive(hook, *known, message(Function::kRecv, *known, count, type, peer, tag), status,
                 run);
}

template <class Count, Function Which, bool IsPersistent, bool IsBuffered = false>
int request_message(const Hook& hook, const void* data, Count count, MPI_Datatype type, int peer,
                    int tag, MPI_Comm handle, MPI_Request* request) {
  const int result = hook.call(data, count, type, peer, tag, handle, request);
  const Communicator* known = find_communicator(bits_of(handle));
  if (known == nullptr) return result;
  if (result == MPI_SUCCESS && peer != MPI_PROC_NULL) {
    Call call = message(Which, *known, count, type, peer, tag);
    call.is_buffered = IsBuffered;
    add_request(bits_of(*request), *known, call, hook.return_address,
                {.is_persistent = IsPersistent, .has_arrival = Which == Function::kRecv});
  }
  return note_result(hook, known, result);
}

// These pair up when they are made, not when they are started, so their types are not compared.
template <Function Which>
int request_partitions(const Hook& hook, const void* data, int partitions, MPI_Count count,
                       MPI_Datatype type, int peer, int tag, MPI_Comm handle, MPI_Info info,
                       MPI_Request* request) {
  const int result = hook.call(data, partitions, count, type, peer, tag, handle, info, request);
  const Communicator* known = find_communicator(bits_of(handle));
  if (known == nullptr) return result;
  if (result == MPI_SUCCESS && peer != MPI_PROC_NULL) {
    add_request(bits_of(*request), *known,
                untyped_message(Which, *known, bytes_of(partitions * count, type), peer, tag),
                hook.return_address, {.is_persistent = true});
  }
  return note_result(hook, known, result);
}

// Detaches or flushes the buffer of MPI_Bsend.
template <class... Arguments>
int await_sends(const Hook& hook, Arguments... arguments) {
  const std::uint64_t serial =
      begin_api_call(ApiAction::kAwaitSends, hook.name, {}, hook.return_address);
  const int result = hook.call(arguments...);
  end_api_call(serial, result);
  return result;
}

// One side of a call that both sends and receives.
struct Half {
  MPI_Count count;
  MPI_Datatype type;
  int peer;
  int tag;
};

template <class Run>
int exchange(const Hook& hook, const Half& out, const Half& in, MPI_Comm handle, MPI_Status* status,
             Run run) {
  const Communicator* known = find_communicator(bits_of(handle));
  if (known == nullptr) return run(status);
  const std::uint64_t send =
      begin(hook, *known, message(Function::kSend, *known, out.count, out.type, out.peer, out.tag));
  const int result =
      receive(hook, *known, message(Function::kRecv, *known, in.count, in.type, in.peer, in.tag),
              status, run);
  finish_or_retract(send, result);
  return result;
}

// MPICH leaves the status of such a request empty, so the receive keeps the size that it expects.
template <class Run>
int exchange(const Hook& hook, const Half& out, const Half& in, MPI_Comm handle,
             MPI_Request* request, Run run) {
  const int result = run(request);
  const Communicator* known = find_communicator(bits_of(handle));
  if (known == nullptr) return result;
  if (result != MPI_SUCCESS) return note_result(hook, known, result);
  const Call send = message(Function::kSend, *known, out.count, out.type, out.peer, out.tag);
  if (in.peer != MPI_PROC_NULL) {
    const std::uint64_t companion =
        out.peer != MPI_PROC_NULL ? begin_nonblocking(*known, send, hook.return_address) : 0;
    add_request(
        bits_of(*request), *known,
        untyped_message(Function::kRecv, *known, bytes_of(in.count, in.type), in.peer, in.tag),
        hook.return_address, {.companion = companion});
  } else if (out.peer != MPI_PROC_NULL) {
    add_request(bits_of(*request), *known, send, hook.return_address, {});
  }
  return result;
}

// `Outcome` is a status, or a request.
template <class Count, class Outcome>
int send_and_receive(const Hook& hook, const void* from, Count sent, MPI_Datatype sent_type,
                     int target, int sent_tag, void* to, Count count, MPI_Datatype type, int source,
                     int tag, MPI_Comm handle, Outcome* outcome) {
  return exchange(hook, {sent, sent_type, target, sent_tag}, {count, type, source, tag}, handle,
                  outcome, [&](Outcome* kept) {
                    return hook.call(from, sent, sent_type, target, sent_tag, to, count, type,
                                     source, tag, handle, kept);
                  });
}

template <class Count, class Outcome>
int send_and_replace(const Hook& hook, void* data, Count count, MPI_Datatype type, int target,
                     int sent_tag, int source, int tag, MPI_Comm handle, Outcome* outcome) {
  return exchange(hook, {count, type, target, sent_tag}, {count, type, source, tag}, handle,
                  outcome, [&](Outcome* kept) {
                    return hook.call(data, count, type, target, sent_tag, source, tag, handle,
                                     kept);
                  });
}

// A probe that is given an MPI_Message takes the message, so it stands for the receive that
// follows.
template <class... Taken>
struct Probing {
  static constexpr Function kFunction = sizeof...(Taken) > 0 ? Function::kRecv : Function::kProbe;

  static int blocking(const Hook& hook, int peer, int tag, MPI_Comm handle, Taken... taken,
                      MPI_Status* status) {
    const auto run = [&](MPI_Status* kept) { return hook.call(peer, tag, handle, taken..., kept); };
    const Communicator* known = find_communicator(bits_of(handle));
    if (known == nullptr) return run(status);
    return receive(hook, *known, untyped_message(kFunction, *known, 0, peer, tag), status, run);
  }

  static int immediate(const Hook& hook, int peer, int tag, MPI_Comm handle, int* found,
                       Taken... taken, MPI_Status* status) {
    const Communicator* known = find_communicator(bits_of(handle));
    if (known == nullptr || peer == MPI_PROC_NULL) {
      return hook.call(peer, tag, handle, found, taken..., status);
    }
    const Test test;
    MPI_Status own{};
    if (kFunction == Function::kRecv && status == MPI_STATUS_IGNORE) status = &own;
    const int result = hook.call(peer, tag, handle, found, taken..., status);
    if (result != MPI_SUCCESS) return note_result(hook, known, result);
    note_probe(test, *known, untyped_message(Function::kProbe, *known, 0, peer, tag), *found != 0,
               hook.return_address);
    if (kFunction == Function::kRecv && *found != 0) {
      finish(begin(hook, *known, untyped_message(kFunction, *known, 0, peer, tag)),
             arrival_of(*status, known->peers.first));
    }
    return result;
  }
};

}  // namespace ringside::probe::mpi::RINGSIDE_MPI_FAMILY
