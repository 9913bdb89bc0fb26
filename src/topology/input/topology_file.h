// The XML of NCCL_TOPO_DUMP_FILE and NCCL_TOPO_FILE, of both vendors.
#pragma once

#include <ostream>
#include <string>

#include "topology/machine.h"

namespace ringside::topology {

// An error names the line and the cause.
Machine read_topology_file(const std::string& path);
Machine read_topology_text(const std::string& name, std::string text);
void write_topology_file(const Machine& machine, std::ostream& out);

// Reads "16.0 GT/s PCIe". Like the libraries, it takes any text that it cannot read as 8 GT/s.
double parse_gigatransfers(std::string_view text);
CpuMaker cpu_maker_named(std::string_view architecture, std::string_view vendor);

}  // namespace ringside::topology
