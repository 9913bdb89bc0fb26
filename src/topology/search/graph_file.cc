#include "topology/search/graph_file.h"

#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "base/text.h"
#include "topology/input/xml.h"

namespace ringside::topology {
namespace {

constexpr int kHostShift = 56;

int graph_id(Pattern pattern) {
  return pattern == Pattern::kRing ? 0 : pattern == Pattern::kNvls ? 3 : 1;
}

std::int64_t id_of_gpu(const View& view, int gpu) {
  return (std::int64_t{view.gpu_part(gpu).host} << kHostShift) + view.gpu(gpu).dev;
}

std::int64_t id_of_port(const View& view, int port) {
  return (std::int64_t{view.port_part(port).host} << kHostShift) + view.port(port).dev;
}

std::string describe_node(const View& view) {
  if (view.gpus.size() == view.hardware->gpus.size()) return "this node";
  return fmt::format(
      "the library splits this host, each part needs its own file, and the part with rank {}",
      view.gpu(view.gpus_by_rank().front()).rank);
}

Channel read_channel(const XmlElement& element, const View& view, Pattern pattern) {
  Channel channel;
  std::vector<int> ports;
  for (const XmlElement& device : element.children()) {
    const bool is_gpu = device.name() == "gpu";
    if (!is_gpu && !view.uses_network()) continue;
    const std::int64_t id = device.hexadecimal("dev");
    const int index = is_gpu ? gpu_with_id(view, id) : port_with_id(view, id);
    if (index < 0) {
      device.fail(
          fmt::format("{} has no {} with dev {:#x}", describe_node(view), device.name(), id));
    }
    (is_gpu ? channel.gpus : ports).push_back(index);
  }
  if (pattern == Pattern::kNvls ? channel.gpus.empty() : !has_each_gpu_once(channel.gpus, view)) {
    element.fail(fmt::format("a channel must list each of the node's {} GPUs once", view.size()));
  }
  if (!view.uses_network()) return channel;
  if (ports.size() != 2) {
    element.fail("across nodes, a channel needs a net to enter by and one to leave by");
  }
  channel.entry = ports.front();
  channel.exit = ports.back();
  return channel;
}

PathType read_type(const XmlElement& element, const char* attribute) {
  // RCCL's graph files also write NVL, although its log writes XGMI.
  const auto type =
      path_type_named(upper_case(element.text(attribute)), rules_of(Library::kNccl228));
  if (!type) element.fail(fmt::format("{} is not a path type such as NVL or PXB", attribute));
  return *type;
}

Graph read_graph(const XmlElement& element, const View& view, Pattern wanted) {
  Graph graph;
  graph.source = Graph::Source::kUser;
  graph.terms = {.pattern = Pattern{static_cast<int>(element.integer("pattern", 1, 5))},
                 .intra_bandwidth = static_cast<float>(element.number("speedintra", 1e-9, 1e6)),
                 .inter_bandwidth = static_cast<float>(element.number("speedinter", 1e-9, 1e6)),
                 .intra_type = read_type(element, "typeintra"),
                 .inter_type = read_type(element, "typeinter"),
                 .same_channels = element.integer("samechannels", 0, 1) == 1,
                 .cross_nic = CrossNic{static_cast<int>(element.integer("crossnic", 0, 2))}};
  if (graph_id(graph.terms.pattern) != graph_id(wanted)) {
    element.fail("the pattern does not fit the id");
  }
  if (element.has("latencyinter")) graph.nic_latency = element.number("latencyinter", 0, 1e6);
  const std::vector<XmlElement> channels = element.children();
  const auto count = element.integer("nchannels", 1, view.rules().max_channels);
  if (count > std::ssize(channels)) {
    element.fail(fmt::format("nchannels is {}, but {} are listed", count, channels.size()));
  }
  for (int index = 0; index < count; ++index) {
    graph.channels.push_back(read_channel(channels[index], view, wanted));
  }
  return graph;
}

// Graph files have no word for C2C, for which the next type allows the same paths; nor for NET.
std::string_view word_for(PathType type) {
  return kPathTypeNames[index_of(type == PathType::kC2c ? PathType::kPix
                                                        : std::min(type, PathType::kSys))];
}

}  // namespace

int gpu_with_id(const View& view, std::int64_t id) {
  for (int gpu = 0; gpu < view.size(); ++gpu) {
    if (id_of_gpu(view, gpu) == id) return gpu;
  }
  return -1;
}

int port_with_id(const View& view, std::int64_t id) {
  for (int port = 0; port < std::ssize(view.ports); ++port) {
    if (id_of_port(view, port) == id) return port;
  }
  return -1;
}

bool has_each_gpu_once(const std::vector<int>& gpus, const View& view) {
  const std::set<int> distinct(gpus.begin(), gpus.end());
  return std::ssize(gpus) == view.size() && distinct.size() == gpus.size() &&
         !distinct.contains(-1);
}

std::optional<Graph> read_graph_file(const std::string& path, const View& view, Pattern pattern) {
  const XmlFile file(path, "graphs");
  std::optional<Graph> graph;
  for (const XmlElement& element : file.root().children()) {
    if (element.integer("id", 0, 100) != graph_id(pattern) ||
        element.integer("nchannels", 0, 1000) == 0) {
      continue;
    }
    const bool is_forbidden = element.integer("crossnic", 0, 2) == 1 &&
                              view.context->settings.cross_nic == CrossNic::kNever;
    if (!is_forbidden) graph = read_graph(element, view, pattern);
  }
  return graph;
}

void write_graph_file(const View& view, const std::vector<const Graph*>& graphs,
                      std::ostream& out) {
  out << "<graphs version=\"1\">\n";
  for (const Graph* graph : graphs) {
    if (graph->size() == 0) continue;
    const Terms& terms = graph->terms;
    out << fmt::format(
        R"(  <graph id="{}" pattern="{}" crossnic="{}" nchannels="{}" speedintra="{:g}" )"
        R"(speedinter="{:g}" latencyinter="{:g}" typeintra="{}" typeinter="{}" samechannels="{:d}">)",
        graph_id(terms.pattern), index_of(terms.pattern), index_of(terms.cross_nic), graph->size(),
        terms.intra_bandwidth, terms.inter_bandwidth, graph->nic_latency,
        word_for(terms.intra_type), word_for(terms.inter_type), terms.same_channels);
    for (const Channel& channel : graph->channels) {
      const auto write_port = [&](int port) {
        if (port >= 0) out << fmt::format("      <net dev=\"{:#x}\"/>\n", id_of_port(view, port));
      };
      out << "\n    <channel>\n";
      write_port(channel.entry);
      for (const int gpu : channel.gpus) {
        out << fmt::format("      <gpu dev=\"{:#x}\"/>\n", id_of_gpu(view, gpu));
      }
      write_port(channel.exit);
      out << "    </channel>";
    }
    out << "\n  </graph>\n";
  }
  out << "</graphs>\n";
}

}  // namespace ringside::topology
