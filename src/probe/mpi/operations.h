// What each of MPI's operations moves. Each `describe` takes the arguments that the operation's
// blocking, nonblocking, persistent and large-count forms share, and looks only at those that the
// standard says are significant on this rank.
#pragma once

#include "probe/mpi/library.h"

namespace ringside::probe::mpi::RINGSIDE_MPI_FAMILY {

inline Reduction reduction_of(MPI_Op op) {
  if (op == MPI_SUM) return Reduction::kSum;
  if (op == MPI_MAX) return Reduction::kMax;
  if (op == MPI_MIN) return Reduction::kMin;
  return op == MPI_PROD ? Reduction::kProduct : Reduction::kCustom;
}

inline DataType element_of(MPI_Datatype type) {
  if (type == MPI_DOUBLE) return DataType::kFloat64;
  if (type == MPI_FLOAT) return DataType::kFloat32;
  if (type == MPI_INT || type == MPI_INT32_T) return DataType::kInt32;
  if (type == MPI_LONG || type == MPI_LONG_LONG || type == MPI_INT64_T) return DataType::kInt64;
  if (type == MPI_UNSIGNED || type == MPI_UINT32_T) return DataType::kUint32;
  if (type == MPI_UNSIGNED_LONG || type == MPI_UNSIGNED_LONG_LONG || type == MPI_UINT64_T) {
    return DataType::kUint64;
  }
  return DataType::kBytes;
}

inline CallArguments moving(Function function, std::uint64_t bytes, int root = -1) {
  return {.function = function, .datatype = DataType::kBytes, .peer = root, .count = bytes};
}

inline CallArguments moving_unevenly(Function function, std::uint64_t sent, std::uint64_t received,
                                     int root = -1) {
  CallArguments call = moving(function, sent, root);
  call.uneven = true;
  call.detail = static_cast<std::int64_t>(received);
  return call;
}

inline CallArguments reducing(Function function, MPI_Count count, MPI_Datatype type, MPI_Op op,
                              int root = -1) {
  CallArguments call = moving(function, 0, root);
  call.reduction = reduction_of(op);
  // Only with a predefined operator must the ranks name the same type.
  if (call.reduction != Reduction::kCustom) call.datatype = element_of(type);
  call.count =
      call.datatype == DataType::kBytes ? bytes_of(count, type) : std::max<MPI_Count>(count, 0);
  return call;
}

// With MPI_PROC_NULL the function is unknown, and the call is not recorded.
inline CallArguments message(Function function, std::uint64_t bytes, int peer, int tag) {
  if (peer == MPI_PROC_NULL) return {};
  CallArguments call = moving(function, bytes, peer == MPI_ANY_SOURCE ? kAny : peer);
  call.detail = tag == MPI_ANY_TAG ? kAny : tag;
  return call;
}

template <class Count>
std::uint64_t bytes_of_others(const Rendezvous& self, const Count* counts, MPI_Datatype type) {
  MPI_Count total = 0;
  for (int rank = 0; counts != nullptr && rank < self.size; ++rank) {
    total += rank != self.rank ? counts[rank] : 0;
  }
  return bytes_of(total, type);
}

template <class Count>
std::uint64_t bytes_of_others(const Rendezvous& self, const Count* counts,
                              const MPI_Datatype* types) {
  std::uint64_t total = 0;
  for (int rank = 0; counts != nullptr && types != nullptr && rank < self.size; ++rank) {
    if (rank != self.rank) total += bytes_of(counts[rank], types[rank]);
  }
  return total;
}

// kCommunicator is the index of the communicator among the arguments.
template <Function Which>
struct Message {
  static constexpr int kCommunicator = 5;
  static CallArguments describe(const Rendezvous& /*self*/, const void* /*data*/, MPI_Count count,
                                MPI_Datatype type, int peer, int tag, auto...) {
    return message(Which, bytes_of(count, type), peer, tag);
  }
};

struct Barrier {
  static constexpr int kCommunicator = 0;
  static CallArguments describe(auto...) { return moving(Function::kBarrier, 0); }
};

struct Broadcast {
  static constexpr int kCommunicator = 4;
  static CallArguments describe(const Rendezvous& /*self*/, void* /*data*/, MPI_Count count,
                                MPI_Datatype type, int root, auto...) {
    return moving(Function::kBroadcast, bytes_of(count, type), root);
  }
};

struct Reduce {
  static constexpr int kCommunicator = 6;
  static CallArguments describe(const Rendezvous& /*self*/, const void* /*from*/, void* /*to*/,
                                MPI_Count count, MPI_Datatype type, MPI_Op op, int root, auto...) {
    return reducing(Function::kReduce, count, type, op, root);
  }
};

template <Function Which>
struct ReduceForAll {
  static constexpr int kCommunicator = 5;
  static CallArguments describe(const Rendezvous& /*self*/, const void* /*from*/, void* /*to*/,
                                MPI_Count count, MPI_Datatype type, MPI_Op op, auto...) {
    return reducing(Which, count, type, op);
  }
};

struct ReduceScatterUneven {
  static constexpr int kCommunicator = 5;
  static CallArguments describe(const Rendezvous& self, const void* /*from*/, void* /*to*/,
                                const auto* counts, MPI_Datatype type, MPI_Op op, auto...) {
    const std::uint64_t own = counts != nullptr ? bytes_of(counts[self.rank], type) : 0;
    CallArguments call = moving_unevenly(
        Function::kReduceScatter, bytes_of_others(self, counts, type), own * (self.size - 1));
    call.reduction = reduction_of(op);
    return call;
  }
};

template <Function Which>
struct GatherOrScatter {
  static constexpr int kCommunicator = 7;
  static CallArguments describe(const Rendezvous& self, const void* /*from*/, MPI_Count sent,
                                MPI_Datatype sent_type, void* /*to*/, MPI_Count received,
                                MPI_Datatype received_type, int root, auto...) {
    const bool receives = (self.rank == root) == (Which == Function::kGather);
    return moving(Which, receives ? bytes_of(received, received_type) : bytes_of(sent, sent_type),
                  root);
  }
};

template <Function Which>
struct AmongAll {
  static constexpr int kCommunicator = 6;
  static CallArguments describe(const Rendezvous& /*self*/, const void* /*from*/,
                                MPI_Count /*sent*/, MPI_Datatype /*sent_type*/, void* /*to*/,
                                MPI_Count received, MPI_Datatype type, auto...) {
    return moving(Which, bytes_of(received, type));
  }
};

struct GatherUneven {
  static constexpr int kCommunicator = 8;
  static CallArguments describe(const Rendezvous& self, const void* /*from*/, MPI_Count sent,
                                MPI_Datatype sent_type, void* /*to*/, const auto* counts,
                                const void* /*places*/, MPI_Datatype type, int root, auto...) {
    return self.rank == root
               ? moving_unevenly(Function::kGather, 0, bytes_of_others(self, counts, type), root)
               : moving_unevenly(Function::kGather, bytes_of(sent, sent_type), 0, root);
  }
};

struct ScatterUneven {
  static constexpr int kCommunicator = 8;
  static CallArguments describe(const Rendezvous& self, const void* /*from*/, const auto* counts,
                                const void* /*places*/, MPI_Datatype type, void* /*to*/,
                                MPI_Count received, MPI_Datatype received_type, int root, auto...) {
    return self.rank == root
               ? moving_unevenly(Function::kScatter, bytes_of_others(self, counts, type), 0, root)
               : moving_unevenly(Function::kScatter, 0, bytes_of(received, received_type), root);
  }
};

struct AllGatherUneven {
  static constexpr int kCommunicator = 7;
  static CallArguments describe(const Rendezvous& self, const void* /*from*/, MPI_Count /*sent*/,
                                MPI_Datatype /*sent_type*/, void* /*to*/, const auto* counts,
                                const void* /*places*/, MPI_Datatype type, auto...) {
    const std::uint64_t own = counts != nullptr ? bytes_of(counts[self.rank], type) : 0;
    return moving_unevenly(Function::kAllGather, own * (self.size - 1),
                           bytes_of_others(self, counts, type));
  }
};

// With one type, or one per peer.
struct AllToAllUneven {
  static constexpr int kCommunicator = 8;
  static CallArguments describe(const Rendezvous& self, const void* from, const auto* sent,
                                const void* /*sent_places*/, auto sent_types, void* /*to*/,
                                const auto* received, const void* /*places*/, auto types, auto...) {
    const std::uint64_t bytes = bytes_of_others(self, received, types);
    return moving_unevenly(Function::kAllToAll,
                           from == MPI_IN_PLACE ? bytes : bytes_of_others(self, sent, sent_types),
                           bytes);
  }
};

}  // namespace ringside::probe::mpi::RINGSIDE_MPI_FAMILY
