// Graphs that a user gives the library: NCCL_GRAPH_FILE, and RCCL's NCCL_RINGS.
#pragma once

#include <optional>
#include <ostream>
#include <string>

#include "topology/search/graph.h"
#include "topology/view.h"

namespace ringside::topology {

// Nothing if the file has no graph that the library would take for `pattern`. Throws if it is
// broken.
std::optional<Graph> read_graph_file(const std::string& path, const View& view, Pattern pattern);

// Empty graphs are left out.
void write_graph_file(const View& view, const std::vector<const Graph*>& graphs, std::ostream& out);

// "0 1 2 3|N0 3 2 1 0 N1". Like RCCL, passes over rings that do not fit the node.
std::vector<Channel> parse_rings(std::string_view text, const View& view);

}  // namespace ringside::topology
