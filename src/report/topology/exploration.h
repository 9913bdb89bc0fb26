// All that `ringside topo` has to say, and its formats.
#pragma once

#include <optional>
#include <ostream>
#include <string>
#include <vector>

#include "topology/advice/observations.h"
#include "topology/advice/optimize.h"
#include "topology/cost/model.h"

namespace ringside::topology {

// Powers of two from 8 B to 8 GiB.
std::vector<std::uint64_t> usual_sizes();

struct Exploration {
  std::string title;  // "2 x mi300x"
  Machine machine;    // The first host, or the one that a what-if changes.
  // The first rank of the host that is shown: the one that a what-if changes, or else the slowest.
  int first_rank = 0;
  bool shows_slowest = false;
  std::optional<Machine> unchanged;  // That host without the what-if.
  std::vector<Observation> observations;
  std::optional<Cluster> cluster;  // None for a hint file.
  std::optional<Cluster> before;   // The job without the what-if.
  Bounds bounds;                   // Optimizing does not change them.
  double bound_before = 0;
  std::optional<Optimized> optimized;
  std::vector<std::string> graph_files;  // By plan.
  DataType type{};
  std::vector<std::uint64_t> sizes = usual_sizes();
  int channel = 0;

  // The job whose ring is drawn.
  const Cluster& shown() const { return optimized ? optimized->cluster : *cluster; }
};

// Fills in what needs no prediction.
Exploration describe_machines(const Request& request, std::optional<int> changed_host);
// Predicts the job and, given a what-if, the job without it. Adds the observations on both.
void add_predictions(const Request& request, const Request* unchanged,
                     std::optional<int> changed_host, Exploration& found);

// The node of `cluster` that holds a rank.
const Node& node_of(const Cluster& cluster, int rank);
// The ranks that run a plan, sorted.
std::vector<int> ranks_of_plan(const Cluster& cluster, int plan);
std::string_view name_of(Graph::Source source);
std::string_view name_of(Pattern pattern);

void write_text(const Exploration& found, bool with_detail, std::ostream& out);
void write_json(const Exploration& found, bool with_detail, std::ostream& out);
void write_svg(const Exploration& found, std::ostream& out);
void write_graphviz(const Exploration& found, std::ostream& out);

}  // namespace ringside::topology
