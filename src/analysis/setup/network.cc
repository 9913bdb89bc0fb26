#include "analysis/setup/network.h"

#include "model/settings.h"
#include "topology/input/name_filter.h"

namespace ringside {
namespace {

std::string_view text_setting(const Process& process, std::string_view name) {
  return process.setup.find(process.environment, name).value_or("");
}

}  // namespace

bool uses_gpu_library(const Process& process) {
  return process.vendor == Vendor::kNccl || process.vendor == Vendor::kRccl;
}

bool forces_sockets(const Process& process) {
  return lower_case(text_setting(process, "NCCL_NET")) == "socket";
}

bool disables_rdma(const Process& process) {
  return numeric_setting(process, "NCCL_IB_DISABLE").value_or(0) != 0;
}

std::optional<std::int64_t> numeric_setting(const Process& process, std::string_view name) {
  const std::string text(text_setting(process, name));
  if (text.empty()) return std::nullopt;
  return std::strtoll(text.c_str(), nullptr, 0);
}

std::vector<const NodeDevice*> active_ports(const Node& node, const Process* process) {
  const std::string_view filter = process != nullptr ? text_setting(*process, "NCCL_IB_HCA") : "";
  std::vector<const NodeDevice*> ports;
  for (const NodeDevice& device : node.devices) {
    if (device.kind == DeviceKind::kRdmaPort &&
        (filter.empty() || topology::passes_filter(filter, device.name, device.port))) {
      ports.push_back(&device);
    }
  }
  return ports;
}

// MPI may have opened the adapter, so an open adapter alone does not prove that NCCL uses it.
Network network_of(const Process& process, const Node* node) {
  const ProcessSetup& setup = process.setup;
  if (forces_sockets(process)) return Network::kSockets;
  if (setup.has_seen_network == 0) return Network::kUnknown;
  const bool has_no_port =
      node != nullptr && !node->devices.empty() && active_ports(*node, &process).empty();
  if (setup.opened_rdma != 0 && !has_no_port && !disables_rdma(process)) return Network::kRdma;
  if (setup.network_plugin.empty()) return Network::kSockets;
  // Containers often have a plugin for RDMA, which stays loaded when it has found nothing to open.
  const bool has_given_up =
      setup.opened_rdma == 0 && node != nullptr && !active_ports(*node).empty();
  return has_given_up ? Network::kSockets : Network::kPlugin;
}

}  // namespace ringside
