// Calls under the names that other profilers give them.
#pragma once

#include "base/text.h"
#include "model/profile/timeline.h"

namespace ringside {

inline bool is_of_mpi(const Communication<Operation>& call) {
  return std::string_view(call.member.library->name) == "MPI";
}

// "MPI_Iallgatherv" or "ncclAllReduce". Where several functions are recorded as one, as those that
// create a communicator are, it has Ringside's name.
inline std::string api_name(const Communication<Operation>& call) {
  const Function function = call.item.function;
  std::string name = name_of(function);
  if (function == Function::kUnknown || function == Function::kCreation ||
      function > Function::kProbe) {
    return name;
  }
  if (!is_of_mpi(call)) return call.member.library->uses_gpus ? "nccl" + name : name;
  if (function == Function::kBroadcast) name = "Bcast";
  if (function == Function::kReduceScatter) {
    name = "Reduce_scatter";
  } else if (call.item.uneven) {
    name += 'v';
  }
  if (call.item.nonblocking) name.insert(0, "I");
  return "MPI_" + name.substr(0, 1) + lower_case(name.substr(1));
}

}  // namespace ringside
