#include <fmt/format.h>

#include "base/files.h"
#include "base/text.h"
#include "topology/input/gpu_drivers.h"

namespace ringside::topology {
namespace {

using Properties = std::map<std::string, std::int64_t, std::less<>>;

// Lines of "name number".
Properties read_properties(const std::filesystem::path& folder) {
  const std::string text = read_file(folder / "properties").value_or("");
  Properties properties;
  for (const std::string_view line : split(text, '\n')) {
    const std::vector<std::string_view> words = split(line, ' ');
    if (words.size() == 2) {
      properties.emplace(words[0], parse_integer<std::int64_t>(words[1]).value_or(0));
    }
  }
  return properties;
}

BusId bus_of(Properties& node) {
  const std::int64_t location = node["location_id"];
  return node["domain"] << 20 | (location >> 8 & 0xff) << 12 | (location >> 3 & 0x1f) << 4 |
         (location & 7);
}

}  // namespace

GpusByBus describe_amd_gpus(const std::filesystem::path& root) {
  constexpr int kXgmiType = 11;
  const std::filesystem::path folder = root / "sys/class/kfd/kfd/topology/nodes";
  // In a container, the nodes of other GPUs cannot be read.
  std::map<std::int64_t, Properties> nodes;
  for (const std::string& name : list_directory(folder)) {
    Properties node = read_properties(folder / name);
    if (node["simd_count"] > 0) nodes[parse_integer<int>(name).value_or(-1)] = node;
  }
  GpusByBus gpus;
  for (auto& [number, node] : nodes) {
    Gpu gpu;
    gpu.dev = gpus.size();
    gpu.sm = node["simd_count"] / std::max<std::int64_t>(node["simd_per_cu"], 1);
    const std::int64_t version = node["gfx_target_version"];
    gpu.gfx = fmt::format("gfx{}{:x}{:x}", version / 10000, version / 100 % 100, version % 100);
    const std::filesystem::path links = folder / std::to_string(number) / "io_links";
    for (const std::string& name : list_directory(links)) {
      Properties link = read_properties(links / name);
      const auto peer = nodes.find(link["node_to"]);
      if (link["type"] != kXgmiType || peer == nodes.end()) continue;
      // KFD's minimum bandwidth is that of one link, and its maximum that of all links together.
      const std::int64_t count =
          link["min_bandwidth"] > 0 ? link["max_bandwidth"] / link["min_bandwidth"] : 1;
      gpu.fabric.push_back(
          {FabricLink::Target::kGpu, bus_of(peer->second), std::max<double>(count, 1)});
    }
    gpus.emplace(bus_of(node), gpu);
  }
  return gpus;
}

}  // namespace ringside::topology
