#include <fmt/format.h>
#include <fmt/ranges.h>

#include <set>

#include "analysis/phrases.h"
#include "analysis/setup/adviser.h"
#include "base/text.h"
#include "topology/advice/remarks.h"

namespace ringside {
namespace {

// A fact about a node. If two are equally common, the one with more merit counts as usual.
struct Trait {
  double merit = 0;
  std::string text;

  auto operator<=>(const Trait&) const = default;
};

// The entry with the most ranks; of several, the last.
template <class Groups>
auto largest_group(const Groups& groups) {
  auto largest = groups.begin();
  for (auto group = groups.begin(); group != groups.end(); ++group) {
    if (group->second.size() >= largest->second.size()) largest = group;
  }
  return largest;
}

Trait weakest_link_of(const std::vector<const topology::Part*>& parts, std::string_view what) {
  std::set<Trait> traits;
  for (const topology::Part* part : parts) {
    topology::PciLink link = part->link;
    if (link.trained_lanes > 0) link.lanes = std::min(link.lanes, link.trained_lanes);
    traits.insert({link.bandwidth(), fmt::format("the slowest {} is on {}", what, describe(link))});
  }
  return traits.empty() ? Trait() : *traits.begin();
}

enum Topic : std::uint8_t { kGpuModel, kFabric, kGpuLink, kPorts, kNicLink, kTopics };

std::array<Trait, kTopics> traits_of(const NodeKind& kind) {
  std::array<Trait, kTopics> traits;
  const std::vector<const topology::Part*> gpus = gpus_of(kind.machine);
  std::set<std::string> models;
  std::set<double> links;
  for (const topology::Part* part : gpus) {
    models.insert(architecture_of(*part->gpu));
    double count = 0;
    for (const topology::FabricLink& link : part->gpu->fabric) count += link.count;
    links.insert(count);
  }
  traits[kGpuModel] = {0, fmt::format("the GPUs are {}", fmt::join(models, " and "))};
  if (gpus.size() > 1) {
    traits[kFabric] = {*links.begin(),
                       fmt::format("the least connected GPU has {}",
                                   counted(static_cast<int>(*links.begin()),
                                           has_amd_gpus(kind.machine) ? "xGMI link" : "NVLink"))};
  }
  traits[kGpuLink] = weakest_link_of(gpus, "GPU");
  if (kind.network != Network::kRdma) return traits;
  std::vector<const topology::Part*> nics = parts_of(kind.machine);
  std::erase_if(nics, [](const topology::Part* part) { return part->ports.empty(); });
  std::size_t ports = 0;
  double megabits = 0;
  for (const topology::Part* nic : nics) {
    ports += nic->ports.size();
    for (const topology::Port& port : nic->ports) megabits += port.megabits;
  }
  traits[kPorts] = {megabits, fmt::format("the job has {} with {:g} Gb/s in all",
                                          counted(ports, "RDMA port"), megabits / 1000)};
  traits[kNicLink] = weakest_link_of(nics, "NIC");
  return traits;
}

void compare_topologies(Adviser& adviser) {
  // What a job gets of a node depends on its ranks there, so nodes are compared at equal counts.
  std::map<std::pair<int, std::size_t>, std::map<Trait, std::vector<RankIndex>>> by_topic;
  for (const NodeKind& kind : adviser.setup.kinds()) {
    const std::array<Trait, kTopics> traits = traits_of(kind);
    for (const int index : kind.nodes) {
      const JobNode& node = adviser.setup.nodes()[index];
      for (int topic = 0; topic < kTopics; ++topic) {
        const bool is_idle = topic >= kPorts && !adviser.needs_network(node.ranks.front());
        if (traits[topic].text.empty() || is_idle) continue;
        std::vector<RankIndex>& ranks = by_topic[{topic, node.ranks.size()}][traits[topic]];
        ranks.insert(ranks.end(), node.ranks.begin(), node.ranks.end());
      }
    }
  }
  // A node that has lost all its ports cannot use RDMA, so is not among those above.
  for (const JobNode& node : adviser.setup.nodes()) {
    const auto others = by_topic.find({kPorts, node.ranks.size()});
    if (node.kind < 0 || others == by_topic.end() || !active_ports(*node.survey).empty() ||
        !adviser.needs_network(node.ranks.front())) {
      continue;
    }
    std::vector<RankIndex>& ranks = others->second[{0, "no RDMA port is active"}];
    ranks.insert(ranks.end(), node.ranks.begin(), node.ranks.end());
  }
  for (const auto& [topic, groups] : by_topic) {
    const auto usual = largest_group(groups);
    for (const auto& [trait, ranks] : groups) {
      if (trait == usual->first) continue;
      const bool is_better = trait.merit > usual->first.merit;
      adviser.add("unlike-topology", Adviser::Subject::kHosts, ranks,
                  fmt::format("{}, while on {} {}", trait.text,
                              adviser.describe_hosts(usual->second), usual->first.text),
                  fmt::format("collectives go at the pace of the weakest node, so {}",
                              is_better || topic.first == kGpuModel
                                  ? "run on nodes that are alike"
                                  : "repair it or leave it out (`ringside topo` shows each link)"));
    }
  }
}

// "the others", or who they are where they are no majority.
std::string name_others(const Job& job, const std::vector<RankIndex>& usual, std::size_t all) {
  return 2 * usual.size() > all && usual.size() > 1
             ? fmt::format("{} others have", usual.size())
             : fmt::format("{} {}", list_ranks(job, usual), inflect(usual, "has", "have"));
}

void compare_versions(Adviser& adviser, const std::vector<RankIndex>& ranks) {
  std::map<std::pair<int, Vendor>, std::vector<RankIndex>> groups;
  for (const RankIndex rank : ranks) {
    const Process& process = adviser.process_of(rank);
    if (process.library_version <= 0) continue;
    groups[{process.library_version, process.vendor}].push_back(rank);
  }
  const auto usual = largest_group(groups);
  const auto library_of = [&](const std::vector<RankIndex>& group) {
    return adviser.process_of(group.front()).library_release;
  };
  for (const auto& [version, group] : groups) {
    if (version == usual->first) continue;
    adviser.add("unlike-version", Adviser::Subject::kRanks, group,
                fmt::format("{} {}, while {} {}", inflect(group, "has", "have"), library_of(group),
                            name_others(adviser.job, usual->second, ranks.size()),
                            library_of(usual->second)),
                "mixed versions can hang or fail, so check the image and LD_LIBRARY_PATH there");
  }
}

// Settings for logs, tools, paths and identities may differ. A word of their names gives them away.
bool may_differ(std::string_view name) {
  static const std::set<std::string_view> words = {
      "ADDR",      "AFFINITY", "CPUSET", "DEBUG", "DIR",    "DUMP",  "FILE",
      "GID",       "HCA",      "HOME",   "HOST",  "HOSTID", "ID",    "IFNAME",
      "INSPECTOR", "IP",       "LIB",    "LOG",   "NODE",   "PATH",  "PORT",
      "PROFILE",   "PROFILER", "RANK",   "RAS",   "ROOT",   "TRACE", "VERSION"};
  return std::ranges::any_of(split(name, '_'), [](auto word) { return words.contains(word); });
}

// Ranks that disagree on these hang or fail.
bool must_agree(std::string_view name) {
  static const std::set<std::string_view> names = {
      "NCCL_ALGO",          "NCCL_BUFFSIZE",      "NCCL_COLLNET_ENABLE",
      "NCCL_CROSS_NIC",     "NCCL_CUMEM_ENABLE",  "NCCL_IB_DISABLE",
      "NCCL_MAX_CTAS",      "NCCL_MAX_NCHANNELS", "NCCL_MIN_CTAS",
      "NCCL_MIN_NCHANNELS", "NCCL_NET",           "NCCL_NTHREADS",
      "NCCL_NVLS_ENABLE",   "NCCL_P2P_DISABLE",   "NCCL_P2P_LEVEL",
      "NCCL_PROTO",         "NCCL_PXN_DISABLE",   "NCCL_SHM_DISABLE",
      "NCCL_TUNER_PLUGIN",  "RCCL_MSCCL_ENABLE"};
  return names.contains(name);
}

// Ranks by value. An unset one is "", since the libraries take an empty setting as unset.
using SettingGroups = std::map<std::string_view, std::vector<RankIndex>>;

std::map<std::string_view, SettingGroups> group_by_setting(const Adviser& adviser,
                                                           const std::vector<RankIndex>& ranks) {
  std::map<std::string_view, SettingGroups> by_name;
  std::vector<RankIndex> fully_known;
  for (const RankIndex rank : ranks) {
    if (knows_all_settings(adviser.process_of(rank))) fully_known.push_back(rank);
    for (const LibrarySetting& setting : library_settings_of(adviser.process_of(rank))) {
      by_name[setting.name][setting.value].push_back(rank);
    }
  }
  std::erase_if(by_name, [](const auto& entry) { return may_differ(entry.first); });
  for (auto& [name, groups] : by_name) {
    std::vector<bool> has_it(adviser.job.ranks.size());
    for (const auto& [value, group] : groups) {
      for (const RankIndex rank : group) has_it[rank] = true;
    }
    for (const RankIndex rank : fully_known) {
      if (!has_it[rank]) groups[""].push_back(rank);
    }
    if (groups.contains("")) sort_unique(groups[""]);
  }
  return by_name;
}

void compare_settings(Adviser& adviser, const std::vector<RankIndex>& ranks) {
  struct Odd {
    std::vector<std::string> own;
    std::vector<std::string> usual;
    const std::vector<RankIndex>* others = nullptr;
  };
  std::map<std::vector<RankIndex>, Odd> by_ranks;
  const std::map<std::string_view, SettingGroups> by_name = group_by_setting(adviser, ranks);
  for (const auto& [name, groups] : by_name) {
    const auto usual = largest_group(groups);
    // Without a majority, a setting that we do not know may well be meant to vary.
    if (2 * usual->second.size() <= ranks.size() && !must_agree(name)) continue;
    for (const auto& [value, group] : groups) {
      if (value == usual->first) continue;
      Odd& odd = by_ranks[group];
      odd.own.push_back(cite(adviser.process_of(group.front()), name));
      odd.usual.push_back(cite(adviser.process_of(usual->second.front()), name));
      if (odd.others == nullptr || usual->second.size() < odd.others->size()) {
        odd.others = &usual->second;
      }
    }
  }
  for (const auto& [group, odd] : by_ranks) {
    adviser.add("unlike-settings", Adviser::Subject::kRanks, group,
                fmt::format("{} {}, while {} {}", inflect(group, "has", "have"),
                            topology::describe_names(odd.own),
                            name_others(adviser.job, *odd.others, ranks.size()),
                            topology::describe_names(odd.usual)),
                "ranks that disagree can hang or run slowly, so give all the same");
  }
}

}  // namespace

void advise_on_differences(Adviser& adviser) {
  std::vector<RankIndex> ranks;
  for (RankIndex rank = 0; rank < std::ssize(adviser.job.ranks); ++rank) {
    if (adviser.setup.node_of(rank) != nullptr) ranks.push_back(rank);
  }
  compare_topologies(adviser);
  compare_versions(adviser, ranks);
  compare_settings(adviser, ranks);
}

}  // namespace ringside
