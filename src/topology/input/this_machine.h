#pragma once

#include <filesystem>

#include "topology/machine.h"

namespace ringside::topology {

// From /sys and /proc below `root`, with the PCI tree as the libraries see it. Throws if there is
// no GPU.
Machine read_this_machine(const std::filesystem::path& root = "/");

struct RdmaPort {
  std::string adapter;
  int number = 0;
  // The Port::dev of this port, or -1 for a card with no active port.
  int dev = -1;
};

struct Inventory {
  // It has both RDMA ports and socket interfaces, since a job may use either, and perhaps no GPU.
  Machine machine;
  // Only ports of PCI devices are listed.
  std::vector<RdmaPort> rdma_ports;
};

// `interfaces` is a value of NCCL_SOCKET_IFNAME, or empty.
Inventory take_inventory(std::string_view interfaces);

}  // namespace ringside::topology
