#pragma once

#include <filesystem>

#include "topology/machine.h"

namespace ringside::topology {

// From /sys and /proc below `root`, with the PCI tree as the libraries see it. Throws if there is
// no GPU.
Machine read_this_machine(const std::filesystem::path& root = "/");

}  // namespace ringside::topology
