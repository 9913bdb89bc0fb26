// How a process's library reaches other nodes.
#pragma once

#include "model/job.h"

namespace ringside {

// kPlugin is a plugin whose ports are not known. One that opens the RDMA ports counts as kRdma.
enum class Network : std::uint8_t { kUnknown, kSockets, kRdma, kPlugin };

constexpr const char* name_of(Network network) {
  return entry_for(std::array{"unknown", "sockets", "rdma", "plugin"}, network);
}

// `node` may be null.
Network network_of(const Process& process, const Node* node);

bool uses_gpu_library(const Process& process);
bool forces_sockets(const Process& process);
bool disables_rdma(const Process& process);
// As the libraries read a number.
std::optional<std::int64_t> numeric_setting(const Process& process, std::string_view name);

// The RDMA ports that the process's NCCL_IB_HCA allows, or all of them without a process.
std::vector<const NodeDevice*> active_ports(const Node& node, const Process* process = nullptr);

}  // namespace ringside
