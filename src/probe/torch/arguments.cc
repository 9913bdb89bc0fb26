#include "probe/torch/arguments.h"

#include <numeric>

namespace ringside::probe::torch {
namespace {

// From torch/csrc/inductor/aoti_torch/c/shim.h. Each returns 0 on success.
int (*get_element_count)(const Tensor*, std::int64_t*) = nullptr;
int (*get_type)(const Tensor*, std::int32_t*) = nullptr;

struct Data {
  DataType type = DataType::kBytes;
  std::uint64_t count = 0;

  std::uint64_t bytes() const { return count * size_of(type); }
};

Data data_of(const Tensor& tensor) {
  using enum DataType;
  // By c10::ScalarType. A type that has no name here counts as so many bytes.
  constexpr auto kTypes = std::to_array<Data>(
      {{kUint8, 1},      {kInt8, 1},    {kBytes, 2}, {kInt32, 1},    {kInt64, 1},  {kFloat16, 1},
       {kFloat32, 1},    {kFloat64, 1}, {kBytes, 4}, {kBytes, 8},    {kBytes, 16}, {kUint8, 1},
       {kInt8, 1},       {kUint8, 1},   {kInt32, 1}, {kBfloat16, 1}, {kBytes, 1},  {kBytes, 1},
       {kBytes, 1},      {kBytes, 1},   {kBytes, 1}, {kBytes, 1},    {kBytes, 2},  {kFloat8E5M2, 1},
       {kFloat8E4M3, 1}, {kBytes, 1},   {kBytes, 1}, {kBytes, 2},    {kUint32, 1}, {kUint64, 1}});
  std::int64_t count = 0;
  std::int32_t type = 0;
  if (get_element_count(&tensor, &count) != 0 || get_type(&tensor, &type) != 0) return {};
  const Data element = entry_for(kTypes, type);
  return {element.type, element.count * static_cast<std::uint64_t>(count)};
}

// Several tensors stand for one, as copies on several devices.
Data first_of(const Tensors& tensors) {
  return tensors.elements().empty() ? Data() : data_of(tensors.elements().front());
}

Data sum_of(const Tensors& tensors) {
  Data sum = first_of(tensors);
  std::uint64_t bytes = 0;
  for (const Tensor& tensor : tensors.elements()) bytes += data_of(tensor).bytes();
  sum.count = bytes / size_of(sum.type);
  return sum;
}

Call moving(Function function, Data data) {
  return {{.function = function, .datatype = data.type, .count = data.count}};
}

Call with(const ReductionOptions& options, Call call) {
  using enum Reduction;
  constexpr std::array kReductions = {kSum, kAverage, kProduct, kMin, kMax};
  const std::uint8_t operation = options.reduction.operation;
  call.arguments.reduction = operation < kReductions.size() ? kReductions[operation] : kCustom;
  return call;
}

Call with(const Rendezvous& place, const RootOptions& options, Call call) {
  if (options.root >= 0 && options.root < place.size) {
    call.arguments.peer = static_cast<std::int32_t>(options.root);
  }
  return call;
}

// The two functions give the bytes for a peer.
template <class Sent, class Received>
Call exchanging(const Rendezvous& place, Sent sent, Received received) {
  Call call = moving(Function::kAllToAll, {});
  call.arguments.uneven = true;
  for (std::int32_t peer = 0; peer < place.size; ++peer) {
    if (peer == place.rank) continue;
    const std::uint64_t to = sent(peer);
    const std::uint64_t from = received(peer);
    call.arguments.count += to;
    call.arguments.detail += static_cast<std::int64_t>(from);
    call.balance += to * weight_of_pair(place.rank, peer) - from * weight_of_pair(peer, place.rank);
  }
  return call;
}

auto bytes_in_list(const Tensors& tensors) {
  return [list = tensors.elements()](std::size_t peer) {
    return peer < list.size() ? data_of(list[peer]).bytes() : 0;
  };
}

// Without splits, each rank has an equal part.
auto bytes_in_splits(const Rendezvous& place, const Tensor& tensor,
                     const Vector<std::int64_t>& splits) {
  const std::span<const std::int64_t> rows = splits.elements();
  const std::uint64_t all_rows =
      rows.empty() ? place.size : std::accumulate(rows.begin(), rows.end(), std::int64_t{0});
  const std::uint64_t row_bytes = all_rows != 0 ? data_of(tensor).bytes() / all_rows : 0;
  return [=](std::size_t peer) { return row_bytes * (peer < rows.size() ? rows[peer] : 1); };
}

}  // namespace

bool find_tensor_functions(const Module& library) {
  get_element_count = library.find<int(const Tensor*, std::int64_t*)>("aoti_torch_get_numel");
  get_type = library.find<int(const Tensor*, std::int32_t*)>("aoti_torch_get_dtype");
  return get_element_count != nullptr && get_type != nullptr;
}

Call all_reduce(const Rendezvous& /*place*/, const Tensors& tensors,
                const ReductionOptions& options) {
  return with(options, moving(Function::kAllReduce, first_of(tensors)));
}

Call all_reduce_coalesced(const Rendezvous& /*place*/, const Tensors& tensors,
                          const ReductionOptions& options) {
  return with(options, moving(Function::kAllReduce, sum_of(tensors)));
}

Call broadcast(const Rendezvous& place, const Tensors& tensors, const RootOptions& options) {
  return with(place, options, moving(Function::kBroadcast, first_of(tensors)));
}

Call reduce(const Rendezvous& place, const Tensors& tensors, const ReduceOptions& options) {
  return with(place, options, with(options, moving(Function::kReduce, first_of(tensors))));
}

Call all_gather(const Rendezvous& /*place*/, const void* /*outputs*/, const Tensors& inputs,
                const void* /*options*/) {
  return moving(Function::kAllGather, sum_of(inputs));
}

Call all_gather_single(const Rendezvous& /*place*/, const void* /*output*/, const Tensor& input,
                       const void* /*options*/) {
  return moving(Function::kAllGather, data_of(input));
}

Call gather(const Rendezvous& place, const void* /*outputs*/, const Tensors& inputs,
            const RootOptions& options) {
  return with(place, options, moving(Function::kGather, first_of(inputs)));
}

Call scatter(const Rendezvous& place, const Tensors& outputs, const void* /*inputs*/,
             const RootOptions& options) {
  return with(place, options, moving(Function::kScatter, first_of(outputs)));
}

// The ranks' parts may differ in size, so the count is their mean.
Call reduce_scatter(const Rendezvous& place, const void* /*outputs*/, const Vector<Tensors>& inputs,
                    const ReductionOptions& options) {
  Data data = inputs.elements().empty() ? Data() : sum_of(inputs.elements().front());
  data.count /= place.size;
  return with(options, moving(Function::kReduceScatter, data));
}

Call reduce_scatter_single(const Rendezvous& /*place*/, const Tensor& output, const void* /*input*/,
                           const ReductionOptions& options) {
  return with(options, moving(Function::kReduceScatter, data_of(output)));
}

Call reduce_scatter_coalesced(const Rendezvous& /*place*/, const Tensors& outputs,
                              const void* /*inputs*/, const ReductionOptions& options) {
  return with(options, moving(Function::kReduceScatter, sum_of(outputs)));
}

Call all_to_all(const Rendezvous& place, const Tensors& outputs, const Tensors& inputs,
                const void* /*options*/) {
  return exchanging(place, bytes_in_list(inputs), bytes_in_list(outputs));
}

Call all_to_all_single(const Rendezvous& place, const Tensor& output, const Tensor& input,
                       const Vector<std::int64_t>& output_splits,
                       const Vector<std::int64_t>& input_splits, const void* /*options*/) {
  return exchanging(place, bytes_in_splits(place, input, input_splits),
                    bytes_in_splits(place, output, output_splits));
}

Call barrier(const Rendezvous& /*place*/, const void* /*options*/) {
  return moving(Function::kBarrier, {});
}

Call message(Function function, const Tensors& tensors, int peer, int tag) {
  Call call = moving(function, first_of(tensors));
  call.arguments.peer = peer;
  call.arguments.detail = tag;
  return call;
}

}  // namespace ringside::probe::torch
