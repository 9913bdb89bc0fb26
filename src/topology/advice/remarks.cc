#include "topology/advice/remarks.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <map>
#include <set>

#include "base/text.h"

namespace ringside::topology {
namespace {

std::string_view word_for(Link::Kind kind, const Rules& rules) {
  switch (kind) {
    case Link::Kind::kFabric: return rules.fabric;
    case Link::Kind::kC2c: return "C2C";
    case Link::Kind::kSocket: return "the CPU interconnect";
    case Link::Kind::kPort: return "the wire";
    default: return "PCIe";
  }
}

std::string describe_vertices(const Hardware& hardware, const std::set<int>& vertices) {
  std::vector<int> ranks;
  std::vector<std::string> names;
  for (const int vertex : vertices) {
    if (hardware.vertices[vertex].kind == Vertex::Kind::kGpu) {
      ranks.push_back(hardware.gpu(vertex).rank);
    } else {
      names.push_back(hardware.name_of_vertex(vertex));
    }
  }
  if (!ranks.empty()) names.insert(names.begin(), describe_gpus(ranks));
  return describe_names(names);
}

// Names the ends of some links of one kind. Several PCIe links are named by their devices alone,
// since the names of their switches would say little.
std::string describe_ends(const Hardware& hardware, const std::vector<const Link*>& links) {
  std::set<int> sources;
  std::set<int> targets;
  for (const Link* link : links) {
    sources.insert(link->from);
    targets.insert(link->to);
  }
  const std::string from = describe_vertices(hardware, sources);
  const std::string to = describe_vertices(hardware, targets);
  const Link::Kind kind = links.front()->kind;
  if (kind == Link::Kind::kPort) return "of " + from;
  if (kind != Link::Kind::kPci || links.size() == 1) return fmt::format("from {} to {}", from, to);
  const bool leave_switches = hardware.vertices[*sources.begin()].kind == Vertex::Kind::kBridge;
  return leave_switches ? "into " + to : "out of " + from;
}

}  // namespace

std::string on_machine(const Cluster& cluster, const NodePlan& plan) {
  const std::string& name = plan.machine->name;
  const auto is_same = [&](const NodePlan& other) { return other.machine->name == name; };
  return std::ranges::all_of(cluster.plans, is_same) ? "" : fmt::format("on {}, ", name);
}

std::string describe_gpus(std::vector<int> ranks) {
  std::ranges::sort(ranks);
  ranks.erase(std::unique(ranks.begin(), ranks.end()), ranks.end());
  return describe_ranks(ranks).replace(0, std::string_view("rank").size(), "GPU");
}

std::string describe_names(const std::vector<std::string>& names) {
  constexpr std::size_t kMostNamed = 4;
  if (names.size() <= kMostNamed) return fmt::format("{}", fmt::join(names, ", "));
  return fmt::format("{} and {} more",
                     fmt::join(names.begin(), names.begin() + kMostNamed - 1, ", "),
                     names.size() - kMostNamed + 1);
}

std::string describe_links(const View& view, const std::vector<int>& links) {
  std::map<std::pair<Link::Kind, float>, std::vector<const Link*>> alike;
  for (const int index : links) {
    const Link& link = view.hardware->links[index];
    alike[{link.kind, link.bandwidth}].push_back(&link);
  }
  std::vector<std::string> phrases;
  for (const auto& [key, members] : alike) {
    const auto [kind, bandwidth] = key;
    const std::string times = members.size() > 1 ? fmt::format("{} x ", members.size()) : "";
    phrases.push_back(fmt::format("{} {} ({}{:g} GB/s)", word_for(kind, view.rules()),
                                  describe_ends(*view.hardware, members), times, bandwidth));
  }
  return fmt::format("{}", fmt::join(phrases, ", and "));
}

Remarks::Remark& Remarks::find(const std::string& kind, const std::string& text) {
  for (Remark& remark : remarks_) {
    if (remark.kind == kind && remark.text == text) return remark;
  }
  return remarks_.emplace_back(Remark{kind, text, {}, {}});
}

void Remarks::add(const std::string& kind, const std::string& subject, const std::string& remark) {
  find(kind, remark).names.push_back(subject);
}

void Remarks::add_for_gpu(const std::string& kind, int rank, const std::string& remark) {
  find(kind, remark).ranks.push_back(rank);
}

std::vector<Observation> Remarks::observations() const {
  std::vector<Observation> observations;
  for (const Remark& remark : remarks_) {
    std::vector<std::string> subjects = remark.names;
    if (!remark.ranks.empty()) subjects.insert(subjects.begin(), describe_gpus(remark.ranks));
    observations.push_back({remark.kind, describe_names(subjects) + ": " + remark.text});
  }
  return observations;
}

}  // namespace ringside::topology
