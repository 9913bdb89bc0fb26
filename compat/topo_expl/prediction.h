// What `ringside topo` answers, as far as topo_expl prints it.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "models.h"

namespace ringside::topo_expl {

inline constexpr const char* kGraphDumpVariable = "NCCL_GRAPH_DUMP_FILE";

struct Gpu {
  int rank;
  int device;
  std::uint64_t bus_id;
};

struct TableRow {
  std::string collective;
  std::uint64_t count;
  std::uint64_t bytes;
  std::string algorithm;
  std::string protocol;
  int channels;
};

// The AllReduce that the cost model prefers, before RCCL's fixed rules.
struct Estimate {
  std::uint64_t bytes;
  std::string algorithm;
  std::string protocol;
  double microseconds;
};

struct Prediction {
  int nodes = 0;
  std::vector<Gpu> gpus;  // Of one node, by rank.
  std::vector<TableRow> table;
  std::vector<Estimate> estimates;
  std::vector<std::string> used_settings;

  int ranks() const { return nodes * static_cast<int>(gpus.size()); }
};

// Throws with Ringside's own message if it fails.
Prediction predict(const Model& model, const Source& source, int nodes);

}  // namespace ringside::topo_expl
