// Describes the calls of a ProcessGroupGloo by what its ranks must agree on. As in NCCL, a count is
// that of one rank's part.
#pragma once

#include "probe/api/api_recorder.h"
#include "probe/hooks/module.h"
#include "probe/torch/abi.h"

namespace ringside::probe::torch {

// False if the library lacks the functions that describe a tensor.
bool find_tensor_functions(const Module& library);

struct Call {
  CallArguments arguments;
  // Of an uneven call.
  std::uint64_t balance = 0;
};

// These take the group's rank and size, and then the arguments of PyTorch's function.
Call all_reduce(const Rendezvous& place, const Tensors& tensors, const ReductionOptions& options);
Call all_reduce_coalesced(const Rendezvous& place, const Tensors& tensors,
                          const ReductionOptions& options);
Call broadcast(const Rendezvous& place, const Tensors& tensors, const RootOptions& options);
Call reduce(const Rendezvous& place, const Tensors& tensors, const ReduceOptions& options);
Call all_gather(const Rendezvous& place, const void* outputs, const Tensors& inputs,
                const void* options);
Call all_gather_single(const Rendezvous& place, const void* output, const Tensor& input,
                       const void* options);
Call gather(const Rendezvous& place, const void* outputs, const Tensors& inputs,
            const RootOptions& options);
Call scatter(const Rendezvous& place, const Tensors& outputs, const void* inputs,
             const RootOptions& options);
Call reduce_scatter(const Rendezvous& place, const void* outputs, const Vector<Tensors>& inputs,
                    const ReductionOptions& options);
Call reduce_scatter_single(const Rendezvous& place, const Tensor& output, const void* input,
                           const ReductionOptions& options);
Call reduce_scatter_coalesced(const Rendezvous& place, const Tensors& outputs, const void* inputs,
                              const ReductionOptions& options);
Call all_to_all(const Rendezvous& place, const Tensors& outputs, const Tensors& inputs,
                const void* options);
Call all_to_all_single(const Rendezvous& place, const Tensor& output, const Tensor& input,
                       const Vector<std::int64_t>& output_splits,
                       const Vector<std::int64_t>& input_splits, const void* options);
Call barrier(const Rendezvous& place, const void* options);

// A send or receive. `peer` is -1 for any rank.
Call message(Function function, const Tensors& tensors, int peer, int tag);

}  // namespace ringside::probe::torch
