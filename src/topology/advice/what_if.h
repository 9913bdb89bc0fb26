#pragma once

#include <string>
#include <vector>

#include "topology/machine.h"

namespace ringside::topology {

// A target is "gpu3" (by rank), "nic2" (by dev), a NIC's name, a bus id, or a link: "gpu0-gpu1" or
// "gpu0-switch". All are named as in the machine before any change.
struct Changes {
  std::vector<std::string> removed;
  std::vector<std::string> slowed;  // "TARGET=50%". For a GPU or a bus id, its PCIe and C2C links.

  bool empty() const { return removed.empty() && slowed.empty(); }
};

// Throws if a target is not in the machine.
Machine change(Machine machine, const Changes& changes);

}  // namespace ringside::topology
