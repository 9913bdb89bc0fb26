// Rules that RCCL has and NCCL does not.
#pragma once

#include <vector>

#include "topology/view.h"

namespace ringside::topology::rccl {

// gfx942 is the MI300 series and gfx950 the MI350 series.
bool is_gfx942(const View& view);
bool is_gfx950(const View& view);
inline bool is_mi3xx(const View& view) { return is_gfx942(view) || is_gfx950(view); }

// gfx120x is Radeon's RDNA 4.
bool is_gfx120x(const View& view);

// See Rules::follows_topo_expl.
inline bool follows_topo_expl(const View& view) {
  return view.rules().follows_topo_expl && !is_mi3xx(view) && !is_gfx120x(view);
}

bool is_rome_or_milan(const Cpu& cpu);

// Whether every GPU reaches every other over xGMI alone, with at most so many GPUs between.
bool is_one_hive(const View& view, int most_between = 4);

// Each quadrant of a Rome CPU has its own range of bus numbers.
int quadrant_of(const Part& part);
// A GPU and a NIC on the same quadrant of a Rome CPU use GPUDirect through it.
bool share_rome_quadrant(const View& view, int gpu, int port);

// Hyper-V hides the PCI switches, so GPUs and NICs with neighbouring bus ids are taken as pairs.
void pair_by_bus_id(View& view);

bool uses_pxn(const View& view);

// Returns the vertices of the ports that RCCL keeps. It drops a port if its card has a faster one.
std::vector<int> fastest_ports_of_each_card(const Hardware& hardware);

// A job on one node keeps its NICs only if they could carry data between its hives.
bool drops_ports(const View& view);

}  // namespace ringside::topology::rccl
