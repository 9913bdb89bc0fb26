// The format of NCCL_GRAPH_FILE.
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

// A device's id is its dev number, with its host in the top byte. -1 if the view has none such.
int gpu_with_id(const View& view, std::int64_t id);
int port_with_id(const View& view, std::int64_t id);

bool has_each_gpu_once(const std::vector<int>& gpus, const View& view);

}  // namespace ringside::topology
