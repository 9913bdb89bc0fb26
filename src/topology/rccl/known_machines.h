// RCCL's "Rome models": the machines for which it skips the search and takes rings from a table.
#pragma once

#include <optional>
#include <span>
#include <string_view>

namespace ringside::topology::rccl {

// What a match with a model changes, besides the graphs.
struct Options {
  std::optional<int> tuning = {};
  bool ll128 = false;
  bool own_trees = false;  // The model has ready-made trees, and AllReduce always uses them.
  bool rail_trees = false;
  // The bidirectional rings of the pivot all-to-all. With three, a fixed rule picks AllReduce's
  // method.
  int pivot_rings = 0;
  // No prediction depends on these three.
  bool msccl = false;
  bool pairs_share_nics = false;
  double base_bandwidth = 0;
};

// GPUs are numbered in the order of their bus ids.
struct KnownMachine {
  int id;  // RCCL's index.
  int channels;
  // GPUs/NICs on each NUMA node, in the order of the nodes.
  std::string_view numa_pattern;
  // Each GPU's NUMA node, and a letter for its quadrant of the CPU.
  std::string_view gpus;
  // "4a*2" is two xGMI links between GPUs 4 and 10; "all" is one between every two.
  std::string_view links;
  // Each NIC's NUMA node, and then its path to each GPU: x within PCI switches, h through the CPU,
  // s between CPUs.
  std::string_view nics = {};
  bool any_cpu = false;  // If false, the CPU must be Rome or Milan.
  bool any_numa = false;
  Options options = {};
};

// In the order that RCCL tries them.
std::span<const KnownMachine> known_machines();

}  // namespace ringside::topology::rccl
