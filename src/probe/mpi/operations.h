// What each of MPI's collectives moves. Each function takes the arguments that the collective's
// blocking, nonblocking and persistent forms have before their communicator, and looks only at
// those that the standard says are significant on this rank. `Count` is int, or MPI_Count in the
// forms for large counts.
#pragma once

#include "probe/mpi/datatypes.h"

namespace ringside::probe::mpi::RINGSIDE_MPI_FAMILY {

// The communicator that a call is made on.
struct On {
  Communicator& known;
  MPI_Comm handle;
};

inline Reduction reduction_of(MPI_Op op) {
  if (op == MPI_SUM) return Reduction::kSum;
  if (op == MPI_MAX) return Reduction::kMax;
  if (op == MPI_MIN) return Reduction::kMin;
  return op == MPI_PROD ? Reduction::kProduct : Reduction::kCustom;
}

inline Call moving(Function function, std::uint64_t bytes = 0, int peer = -1) {
  return {{.function = function, .datatype = DataType::kBytes, .peer = peer, .count = bytes}};
}

inline Call reducing(Function function, MPI_Count count, MPI_Datatype type, MPI_Op op,
                     int root = -1) {
  Call call = moving(function, 0, root);
  call.reduction = reduction_of(op);
  // Only with a predefined operator must the ranks name the same type.
  if (call.reduction != Reduction::kCustom) call.datatype = number_of(type);
  call.count = std::max<MPI_Count>(count, 0);
  if (usually(call.datatype != DataType::kBytes)) return call;
  if (call.reduction != Reduction::kCustom) call.datatype = element_of(type);
  call.count = bytes_of(count, type) >> std::countr_zero(size_of(call.datatype));
  return call;
}

// The bytes that go to or come from each of some peers, by its index among them.
class Sizes {
 public:
  Sizes() = default;
  Sizes(MPI_Count count, MPI_Datatype type) : count_(count), type_(type) {}
  Sizes(const int* counts, MPI_Datatype type) : counts_(counts), type_(type) {}
  Sizes(const MPI_Count* counts, MPI_Datatype type) : large_counts_(counts), type_(type) {}
  Sizes(const int* counts, const MPI_Datatype* types) : counts_(counts), types_(types) {}
  Sizes(const MPI_Count* counts, const MPI_Datatype* types)
      : large_counts_(counts), types_(types) {}

  std::uint64_t operator[](int index) {
    MPI_Count count = counts_ != nullptr ? counts_[index] : count_;
    if (large_counts_ != nullptr) count = large_counts_[index];
    if (count <= 0) return 0;
    if (types_ != nullptr) return bytes_of(count, types_[index]);
    if (size_ == 0) size_ = bytes_of(1, type_);
    return count * size_;
  }

 private:
  MPI_Count count_ = 0;
  const int* counts_ = nullptr;
  const MPI_Count* large_counts_ = nullptr;
  MPI_Datatype type_{};
  const MPI_Datatype* types_ = nullptr;
  std::uint64_t size_ = 0;
};

// A call whose members need not all move the same. What a rank sends to itself is left out.
[[gnu::noinline]] inline Call exchanging(Function function, const Communicator& communicator,
                                         const Peers& targets, Sizes sent, const Peers& sources,
                                         Sizes received) {
  const int self = communicator.place.rank;
  Call call = moving(function);
  call.uneven = true;
  for (int index = 0; index < targets.count; ++index) {
    const int peer = targets[index];
    const std::uint64_t bytes = peer >= 0 && peer != self ? sent[index] : 0;
    call.count += bytes;
    if (bytes != 0) call.balance += bytes * weight_of_pair(self, peer);
  }
  for (int index = 0; index < sources.count; ++index) {
    const int peer = sources[index];
    const std::uint64_t bytes = peer >= 0 && peer != self ? received[index] : 0;
    call.detail += static_cast<std::int64_t>(bytes);
    if (bytes != 0) call.balance -= bytes * weight_of_pair(peer, self);
  }
  return call;
}

inline Call among_all(Function function, const Communicator& communicator, const Sizes& sent,
                      const Sizes& received) {
  return exchanging(function, communicator, communicator.peers, sent, communicator.peers, received);
}

// On an intercommunicator the root's own group does not know the root, so no member's call has it.
[[gnu::noinline]] inline Call with_root(Function function, const Communicator& communicator,
                                        int root, const Sizes& of_root, const Sizes& of_others) {
  const bool is_root = root == (communicator.is_inter() ? MPI_ROOT : communicator.place.rank);
  const Peers peers =
      is_root ? communicator.peers : Peers{communicator.peers.first + root, root >= 0 ? 1 : 0};
  const Sizes& sizes = is_root ? of_root : of_others;
  const bool sends = is_root == is_among<Function::kBroadcast, Function::kScatter>(function);
  Call call = sends ? exchanging(function, communicator, peers, sizes, {}, {})
                    : exchanging(function, communicator, {}, {}, peers, sizes);
  if (!communicator.is_inter()) call.peer = root;
  return call;
}

inline Call barrier(On /*on*/) { return moving(Function::kBarrier); }

template <class Count>
Call broadcast(On on, void* /*data*/, Count count, MPI_Datatype type, int root) {
  if (rarely(on.known.is_inter())) {
    return with_root(Function::kBroadcast, on.known, root, {count, type}, {count, type});
  }
  return moving(Function::kBroadcast, bytes_of(count, type), root);
}

template <class Count>
Call reduce(On on, const void* /*from*/, void* /*to*/, Count count, MPI_Datatype type, MPI_Op op,
            int root) {
  if (rarely(on.known.is_inter())) {
    return with_root(Function::kReduce, on.known, root, {count, type}, {count, type});
  }
  return reducing(Function::kReduce, count, type, op, root);
}

template <class Count, Function Which>
Call reduce_for_all(On on, const void* /*from*/, void* /*to*/, Count count, MPI_Datatype type,
                    MPI_Op op) {
  // Each group of an intercommunicator cuts the data up by its own size.
  if (Which == Function::kReduceScatter && on.known.is_inter()) {
    return among_all(Which, on.known, {}, {});
  }
  return reducing(Which, count, type, op);
}

template <class Count>
Call reduce_scatter_unevenly(On on, const void* /*from*/, void* /*to*/, const Count* counts,
                             MPI_Datatype type, MPI_Op op) {
  if (on.known.is_inter() || counts == nullptr) {
    return among_all(Function::kReduceScatter, on.known, {}, {});
  }
  Call call = among_all(Function::kReduceScatter, on.known, {counts, type},
                        {MPI_Count{counts[on.known.place.rank]}, type});
  call.reduction = reduction_of(op);
  return call;
}

template <class Count, Function Which>
Call gather_or_scatter(On on, const void* /*from*/, Count sent, MPI_Datatype sent_type,
                       void* /*to*/, Count received, MPI_Datatype type, int root) {
  constexpr bool kGathers = Which == Function::kGather;
  if (rarely(on.known.is_inter())) {
    const std::array<Sizes, 2> sizes = {{{sent, sent_type}, {received, type}}};
    return with_root(Which, on.known, root, sizes[kGathers], sizes[!kGathers]);
  }
  const bool receives = (on.known.place.rank == root) == kGathers;
  return moving(Which, receives ? bytes_of(received, type) : bytes_of(sent, sent_type), root);
}

template <class Count, Function Which>
Call to_all(On on, const void* /*from*/, Count sent, MPI_Datatype sent_type, void* /*to*/,
            Count received, MPI_Datatype type) {
  if (rarely(on.known.is_inter())) {
    return among_all(Which, on.known, {sent, sent_type}, {received, type});
  }
  return moving(Which, bytes_of(received, type));
}

template <class Count>
Call gather_unevenly(On on, const void* /*from*/, Count sent, MPI_Datatype sent_type, void* /*to*/,
                     const Count* counts, const void* /*places*/, MPI_Datatype type, int root) {
  return with_root(Function::kGather, on.known, root, {counts, type}, {sent, sent_type});
}

template <class Count>
Call scatter_unevenly(On on, const void* /*from*/, const Count* counts, const void* /*places*/,
                      MPI_Datatype sent_type, void* /*to*/, Count received, MPI_Datatype type,
                      int root) {
  return with_root(Function::kScatter, on.known, root, {counts, sent_type}, {received, type});
}

template <class Count>
Call all_gather_unevenly(On on, const void* from, Count sent, MPI_Datatype sent_type, void* /*to*/,
                         const Count* counts, const void* /*places*/, MPI_Datatype type) {
  const bool is_in_place = from == MPI_IN_PLACE && counts != nullptr && !on.known.is_inter();
  return among_all(Function::kAllGather, on.known,
                   is_in_place ? Sizes(counts[on.known.place.rank], type) : Sizes(sent, sent_type),
                   {counts, type});
}

// With one type, or one per peer.
template <class Count, class Types>
Call all_to_all_unevenly(On on, const void* from, const Count* sent, const void* /*sent_places*/,
                         Types sent_types, void* /*to*/, const Count* received,
                         const void* /*places*/, Types types) {
  return among_all(Function::kAllToAll, on.known,
                   from == MPI_IN_PLACE ? Sizes(received, types) : Sizes(sent, sent_types),
                   {received, types});
}

// In the order of a neighbourhood collective's buffers. MPI_PROC_NULL is negative everywhere.
[[gnu::cold, gnu::noinline]] inline void find_neighbours(On on) {
  Peers& sources = on.known.sources;
  Peers& targets = on.known.targets;
  on.known.knows_neighbours = true;
  int topology = MPI_UNDEFINED;
  int count = 0;
  RINGSIDE_PMPI(Topo_test)(on.handle, &topology);
  if (topology == MPI_DIST_GRAPH) {
    int outgoing = 0;
    int is_weighted = 0;
    RINGSIDE_PMPI(Dist_graph_neighbors_count)(on.handle, &count, &outgoing, &is_weighted);
    sources.resize(count);
    targets.resize(outgoing);
    Scratch<int> weights(std::max(count, outgoing));
    if (sources.count != count || targets.count != outgoing || weights.data() == nullptr) return;
    // A library may refuse a null list, even if it is empty.
    const auto list_of = [&](const Peers& peers) {
      return peers.count > 0 ? peers.list : &topology;
    };
    RINGSIDE_PMPI(Dist_graph_neighbors)
    (on.handle, count, list_of(sources), weights.data(), outgoing, list_of(targets),
     weights.data());
    return;
  }
  if (topology == MPI_CART) {
    RINGSIDE_PMPI(Cartdim_get)(on.handle, &count);
    sources.resize(2 * count);
    for (int index = 0; index < sources.count; index += 2) {
      RINGSIDE_PMPI(Cart_shift)
      (on.handle, index / 2, 1, &sources.list[index], &sources.list[index + 1]);
    }
  } else if (topology == MPI_GRAPH) {
    const int self = on.known.place.rank;
    RINGSIDE_PMPI(Graph_neighbors_count)(on.handle, self, &count);
    sources.resize(count);
    if (sources.count > 0) RINGSIDE_PMPI(Graph_neighbors)(on.handle, self, count, sources.list);
  }
  targets.resize(sources.count);
  std::copy_n(sources.list, targets.count, targets.list);
}

inline Call among_neighbours(Function function, On on, const Sizes& sent, const Sizes& received) {
  if (rarely(!on.known.knows_neighbours)) find_neighbours(on);
  return exchanging(function, on.known, on.known.targets, sent, on.known.sources, received);
}

template <class Count, Function Which>
Call to_neighbours(On on, const void* /*from*/, Count sent, MPI_Datatype sent_type, void* /*to*/,
                   Count received, MPI_Datatype type) {
  return among_neighbours(Which, on, {sent, sent_type}, {received, type});
}

template <class Count>
Call gather_neighbours_unevenly(On on, const void* /*from*/, Count sent, MPI_Datatype sent_type,
                                void* /*to*/, const Count* counts, const void* /*places*/,
                                MPI_Datatype type) {
  return among_neighbours(Function::kNeighborAllGather, on, {sent, sent_type}, {counts, type});
}

template <class Count, class Types>
Call to_neighbours_unevenly(On on, const void* /*from*/, const Count* sent,
                            const void* /*sent_places*/, Types sent_types, void* /*to*/,
                            const Count* received, const void* /*places*/, Types types) {
  return among_neighbours(Function::kNeighborAllToAll, on, {sent, sent_types}, {received, types});
}

}  // namespace ringside::probe::mpi::RINGSIDE_MPI_FAMILY
