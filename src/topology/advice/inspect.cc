#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <map>
#include <set>

#include "support/text.h"
#include "topology/advice/observations.h"
#include "topology/search/capacity.h"

namespace ringside::topology {
namespace {

// Rings this near their bound have nothing to gain from a link outside its cut.
constexpr double kAtTheBound = 0.95;

// The devices whose speed a job depends on, by host and PCI card. A GPU's or NIC's own link counts,
// and so do a NIC's ports.
using Cards = std::set<std::pair<int, BusId>>;
std::pair<int, BusId> card_of(const Part& part) { return {part.host, part.bus >> 4}; }

void add_cards_that_matter(const NodePlan& plan, const Bound& bound, Cards& cards) {
  const Hardware& hardware = *plan.view.hardware;
  std::vector<int> links = bound.links;
  for (const Graph* graph : {&plan.ring, &plan.tree}) {
    const std::vector<double> loads = link_loads(plan.view, *graph);
    for (int link = 0; link < std::ssize(loads); ++link) {
      if (loads[link] > 0) links.push_back(link);
    }
  }
  for (const int index : links) {
    const Link& link = hardware.links[index];
    if (link.kind == Link::Kind::kFabric || link.kind == Link::Kind::kSocket) continue;
    // Vertices come after those above them.
    cards.insert(card_of(*hardware.vertices[std::max(link.from, link.to)].part));
  }
}

std::optional<Observation> what_it_lacks(const Machine& machine) {
  int bare_gpus = 0;
  int bare_nics = 0;
  int unknown = 0;
  for (const Part* part : parts_of(machine)) {
    bare_gpus += part->kind == Part::Kind::kGpu && !part->gpu ? 1 : 0;
    bare_nics += part->kind == Part::Kind::kNic && part->ports.empty() ? 1 : 0;
    unknown += part->kind == Part::Kind::kOther ? 1 : 0;
  }
  std::vector<std::string> lacks;
  if (bare_gpus > 0) {
    lacks.push_back(fmt::format("the model, rank and NVLink or xGMI links of {} (no <gpu>)",
                                counted(bare_gpus, "GPU")));
  }
  if (bare_nics > 0) {
    lacks.push_back(fmt::format("the name, speed and GPUDirect support of {} (no <net>)",
                                counted(bare_nics, "NIC")));
  }
  if (!gpus_of(machine).empty()) {
    if (lacks.empty()) return std::nullopt;
    return {
        {"incomplete", fmt::format("it lacks {}; those are left out", fmt::join(lacks, ", and "))}};
  }
  if (bare_gpus == 0) {
    lacks.insert(lacks.begin(), unknown == 0 ? "any GPU"
                                             : fmt::format("the kind of {} (no class)",
                                                           counted(unknown, "device")));
  }
  return {{"incomplete", fmt::format("nothing can be predicted, since it lacks {}. The library "
                                     "fills these in when a job starts: "
                                     "run one with NCCL_TOPO_DUMP_FILE=FILE, and give that file",
                                     fmt::join(lacks, ", and "))}};
}

// A GPU with a C2C link moves its data over that.
bool needs_pci(const Part& part) {
  return part.bus != kNoBus && (!part.ports.empty() || (part.gpu && part.gpu->c2c_bandwidth == 0));
}

// Old files give no PCI ids, so the GPU's model or the start of the NIC's name must agree too.
bool are_twins(const Part& a, const Part& b) {
  const auto model = [](const Part& part) {
    return part.gpu ? architecture_of(*part.gpu) : part.ports.front().name.substr(0, 3);
  };
  return needs_pci(a) && needs_pci(b) && a.kind == b.kind && a.identity == b.identity &&
         model(a) == model(b);
}

// Checks the speed of PCIe and C2C links, and of ports.
class SpeedCheck {
 public:
  // Without `that_matter`, any flaw may.
  SpeedCheck(const Machine& machine, const std::optional<Cards>& that_matter, Remarks& remarks)
      : machine_(machine), all_(parts_of(machine)), that_matter_(that_matter), remarks_(remarks) {}

  void check() {
    for (const Part* part : all_) {
      if (needs_pci(*part)) check_device_link(*part);
    }
    for (const Part& cpu : machine_.cpus) check_uplinks(cpu, nullptr);
    check_c2c();
    for (const Part* part : all_) {
      if (!part->ports.empty()) check_ports(*part);
    }
  }

 private:
  // What a device's link should carry: as much as its ports, or its best twin's link.
  void check_device_link(const Part& part) {
    const PciLink& link = part.link;
    const PciLink* best = &link;
    for (const Part* other : all_) {
      if (are_twins(part, *other) && other->link.bandwidth() > best->bandwidth()) {
        best = &other->link;
      }
    }
    double ports = 0;
    for (const Port& port : part.ports) ports += port.bandwidth();
    const std::string now =
        fmt::format("the link is {} ({:g} GB/s)", describe(link), link.bandwidth());
    std::string remark;
    if (link.trained_lanes > 0 && link.trained_lanes < link.lanes) {
      remark = fmt::format("the link came up x{} and not x{}, which the library does not notice",
                           link.trained_lanes, link.lanes);
    } else if (best != &link) {
      remark = fmt::format("{}, where others of its kind have {} ({:g})", now, describe(*best),
                           best->bandwidth());
    } else if (ports > 1.1 * link.bandwidth()) {
      remark = fmt::format("{}, too slow for {:g} Gb/s of ports", now, ports * 8);
    } else if (part.gpu && link.lanes * link.share < 16) {
      remark = now + ", where a GPU usually has 16 lanes";
    }
    if (!remark.empty()) say(part, remark + cost_of(part));
  }

  void check_uplinks(const Part& part, const Part* narrowest) {
    const bool is_narrowed =
        narrowest != nullptr && narrowest->link.bandwidth() < part.link.bandwidth();
    if (is_narrowed && part.gpu && needs_pci(part)) {
      say(part,
          fmt::format(
              "the way to the CPU narrows to {} ({:g} GB/s) at a switch, from the GPU's own {:g}{}",
              describe(narrowest->link), narrowest->link.bandwidth(), part.link.bandwidth(),
              cost_of(*narrowest)));
    }
    if (part.kind == Part::Kind::kBridge && !is_narrowed) narrowest = &part;
    for (const Part& below : part.parts) check_uplinks(below, narrowest);
  }

  void check_c2c() {
    const std::vector<const Part*> gpus = gpus_of(machine_);
    double widest = 0;
    for (const Part* part : gpus) widest = std::max(widest, part->gpu->c2c_bandwidth);
    for (const Part* part : gpus) {
      const double own = part->gpu->c2c_bandwidth;
      if (own == 0 || own == widest) continue;
      say(*part,
          fmt::format("the C2C link to the CPU carries {:.4g} GB/s, where other GPUs have {:.4g}{}",
                      own, widest, cost_of(*part)));
    }
  }

  void check_ports(const Part& part) {
    double fastest = 0;
    bool has_gpu_direct = false;
    for (const Part* other : all_) {
      if (!are_twins(part, *other)) continue;
      for (const Port& port : other->ports) {
        fastest = std::max(fastest, port.megabits);
        has_gpu_direct = has_gpu_direct || port.gpu_direct;
      }
    }
    for (const Port& port : part.ports) {
      const std::string name = port.name + host_suffix(machine_, part);
      if (has_gpu_direct && !port.gpu_direct) {
        remarks_.add(
            "no-gpu-direct", name,
            "the NIC does not offer GPUDirect, where others of its kind do" + cost_of(part));
      }
      if (port.megabits >= fastest) continue;
      remarks_.add("slow-nic", name,
                   fmt::format("{:g} Gb/s, where others of its kind have {:g}{}",
                               port.megabits / 1000, fastest / 1000, cost_of(part)));
    }
  }

  std::string cost_of(const Part& flawed) const {
    const bool is_harmless = that_matter_ && !that_matter_->contains(card_of(flawed));
    return is_harmless ? ". It does not limit this job's rings" : "";
  }

  void say(const Part& part, const std::string& remark) {
    if (part.gpu) {
      remarks_.add_for_gpu("pcie", part.gpu->rank, remark);
    } else {
      remarks_.add("pcie", name_of(part) + host_suffix(machine_, part), remark);
    }
  }

  const Machine& machine_;
  const std::vector<const Part*> all_;
  const std::optional<Cards>& that_matter_;
  Remarks& remarks_;
};

// How many links to an NVSwitch a GPU of this generation can have, or 0 if we do not know.
int most_switch_links(const Gpu& gpu) {
  if (!gpu.gfx.empty()) return 0;
  return gpu.sm == 70 ? 6 : gpu.sm == 80 ? 12 : gpu.sm >= 90 && gpu.sm < 110 ? 18 : 0;
}

class FabricCheck {
 public:
  FabricCheck(const Machine& machine, Remarks& remarks)
      : gpus_(gpus_of(machine)),
        has_amd_gpus_(has_amd_gpus(machine)),
        word_(has_amd_gpus_ ? "xGMI link" : "NVLink"),
        remarks_(remarks),
        between_(gpus_.size(), std::vector<double>(gpus_.size())),
        totals_(gpus_.size()) {
    std::map<std::pair<int, BusId>, int> rank_at;
    for (const Part* part : gpus_) rank_at[{part->host, part->bus}] = part->gpu->rank;
    for (const Part* part : gpus_) {
      const int rank = part->gpu->rank;
      for (const FabricLink& link : part->gpu->fabric) {
        const auto peer = rank_at.find({part->host, link.peer});
        if (peer != rank_at.end()) between_[rank][peer->second] += link.count;
        totals_[rank] += link.count;
      }
    }
  }

  void check() {
    for (int a = 0; a < std::ssize(gpus_); ++a) {
      if (between_[a][a] > 0) {
        say(a, fmt::format("{}s lead back to the same GPU, and carry nothing", word_));
      }
      for (int b = 0; b < std::ssize(gpus_); ++b) {
        if (between_[a][b] > 0 && between_[b][a] == 0) {
          say(a,
              fmt::format("the {} to GPU {} is listed at one end only, and is left out", word_, b));
        }
      }
    }
    if (gpus_.size() < 2) return;
    // Where all GPUs have as many links, the gaps are by design. MI300s and later have none.
    const std::string& gfx = gpus_.front()->gpu->gfx;
    const bool are_uneven = std::set(totals_.begin(), totals_.end()).size() > 1;
    const bool may_have_gaps = are_uneven || gfx.starts_with("gfx942") || gfx.starts_with("gfx950");
    if (may_have_gaps && !check_mesh()) check_totals();
    check_generation();
  }

 private:
  void say(int rank, const std::string& remark) {
    remarks_.add_for_gpu("missing-link", rank, remark);
  }

  // Only a what-if leaves part of a link.
  std::string describe_fewer(double count, double usual, std::string_view others) const {
    if (count != std::round(count) || usual != std::round(usual)) {
      return fmt::format("{:.0f}% of the {} bandwidth that {} have", 100 * count / usual, word_,
                         others);
    }
    return fmt::format("{}, where {} have {:g}", counted(count, word_), others, usual);
  }

  // Links that all GPUs lost alike show only against what their generation can have.
  void check_generation() {
    const auto is_switched = [](const FabricLink& link) {
      return link.target == FabricLink::Target::kSwitch;
    };
    const double most = std::ranges::max(totals_);
    for (const Part* part : gpus_) {
      const Gpu& gpu = *part->gpu;
      const int full = most_switch_links(gpu);
      if (most == 0 || most >= full || totals_[gpu.rank] < most ||
          std::ranges::none_of(gpu.fabric, is_switched)) {
        continue;
      }
      say(gpu.rank, describe_fewer(most, full,
                                   fmt::format("most {} GPUs on a switch", architecture_of(gpu))) +
                        ". Links are down or slow, unless the model has fewer by design, as the "
                        "A800 and H800 do");
    }
  }

  // If nearly all pairs are linked alike, the others are at fault.
  bool check_mesh() {
    const int count = gpus_.size();
    std::map<double, int> pairs_with;
    for (int a = 0; a < count; ++a) {
      for (int b = a + 1; b < count; ++b) ++pairs_with[between_[a][b]];
    }
    const auto [usual, pairs] = *pairs_with.rbegin();
    if (usual == 0 || pairs < 0.7 * count * (count - 1) / 2) return false;
    for (int a = 0; a < count; ++a) {
      for (int b = a + 1; b < count; ++b) {
        if (between_[a][b] == usual) continue;
        remarks_.add("missing-link", fmt::format("GPU {} to GPU {}", a, b),
                     between_[a][b] == 0
                         ? fmt::format("no {}, where the other pairs have {:g}", word_, usual)
                         : describe_fewer(between_[a][b], usual, "the other pairs"));
      }
    }
    return true;
  }

  // The two dies of an MI250X differ by one link, so half of the GPUs may have fewer.
  void check_totals() {
    const double most = *std::ranges::max_element(totals_);
    const bool are_few =
        !has_amd_gpus_ || 2 * std::ranges::count(totals_, most) > std::ssize(totals_);
    for (int rank = 0; rank < std::ssize(gpus_); ++rank) {
      if (totals_[rank] < most && (are_few || most - totals_[rank] > 1 || totals_[rank] == 0)) {
        say(rank, describe_fewer(totals_[rank], most, "other GPUs"));
      }
    }
  }

  std::vector<const Part*> gpus_;
  bool has_amd_gpus_;
  std::string_view word_;
  Remarks& remarks_;
  Table<double> between_;
  std::vector<double> totals_;
};

// Hypervisors put devices on bus 0, or each in a PCI domain of its own. Grace also uses domains.
std::optional<Observation> flattened_tree(const Machine& machine) {
  int gpus = 0;
  int ports = 0;
  bool offers_gpu_direct = false;
  bool looks_virtual = true;
  for (const Part& cpu : machine.cpus) {
    for (const Part& part : cpu.parts) {
      if (!part.parts.empty()) return std::nullopt;
      ports += part.ports.size();
      offers_gpu_direct = offers_gpu_direct || std::ranges::any_of(part.ports, &Port::gpu_direct);
      if (!part.gpu) continue;
      ++gpus;
      looks_virtual = looks_virtual && ((part.bus >> 12 & 0xff) == 0 || cpu.cpu.numa < 0);
    }
  }
  if (gpus < 2 || !(looks_virtual || machine.is_virtual)) return std::nullopt;
  // A truer tree would not turn GPUDirect on for NICs that do not offer it.
  if (ports > 0 && !offers_gpu_direct) return std::nullopt;
  return {{"flat-pci",
           "every device hangs directly on a CPU, as in a virtual machine that hides its PCI "
           "switches. The library "
           "then cannot tell which NIC is near which GPU, and keeps GPUDirect off; set "
           "NCCL_TOPO_FILE to the "
           "cloud's topology file"}};
}

// A host's only interface is no mistake: it is a container's, or a bond.
void check_virtual_nics(const Machine& machine, Remarks& remarks) {
  std::map<int, int> ports_of_host;
  for (const Part* part : parts_of(machine)) ports_of_host[part->host] += part->ports.size();
  for (const Part* part : parts_of(machine)) {
    if (part->bus != kNoBus || ports_of_host[part->host] < 2) continue;
    for (const Port& port : part->ports) {
      remarks.add("virtual-nic", port.name + host_suffix(machine, *part),
                  "no PCI device, so perhaps a bridge or tunnel. The library takes each for a wire "
                  "to the other nodes, and so do the figures here. Name the real interfaces in "
                  "NCCL_SOCKET_IFNAME, and dump the topology again");
    }
  }
}

std::vector<Observation> inspect_machine(const Machine& machine,
                                         const std::optional<Cards>& that_matter,
                                         bool uses_network) {
  Remarks remarks;
  FabricCheck(machine, remarks).check();
  SpeedCheck(machine, that_matter, remarks).check();
  if (uses_network) check_virtual_nics(machine, remarks);

  std::vector<Observation> observations = remarks.observations();
  if (const auto flat = flattened_tree(machine)) observations.push_back(*flat);
  if (const auto lack = what_it_lacks(machine)) observations.insert(observations.begin(), *lack);
  for (const std::string& caveat : machine.caveats) observations.push_back({"assumed", caveat});
  return observations;
}

}  // namespace

std::vector<Observation> inspect(const Machine& machine) {
  return inspect_machine(machine, std::nullopt, true);
}

std::vector<Observation> inspect(const Cluster& cluster, const Bounds& bounds) {
  const double share = cluster.ranks() > 1 ? cluster.ring.bandwidth() / bounds.bandwidth : 0;
  std::vector<Observation> observations;
  // The plans of a host that the library splits follow each other.
  for (std::size_t next = 0; next < cluster.plans.size();) {
    const NodePlan& first = cluster.plans[next];
    // We do not know which links the rings of RCCL's table take.
    bool can_tell = share >= kAtTheBound;
    Cards cards;
    for (; next < cluster.plans.size() && cluster.plans[next].machine == first.machine; ++next) {
      const NodePlan& plan = cluster.plans[next];
      can_tell = can_tell && plan.ring.source != Graph::Source::kTable;
      add_cards_that_matter(plan, bounds.by_plan[next], cards);
    }
    for (Observation it :
         inspect_machine(*first.machine, can_tell ? std::optional(cards) : std::nullopt,
                         first.view.uses_network())) {
      it.summary.insert(0, on_machine(cluster, first));
      if (std::ranges::count(observations, it) == 0) observations.push_back(it);
    }
  }
  return observations;
}

std::vector<Observation> compare_hosts(const std::vector<const Machine*>& kinds) {
  std::vector<Observation> observations;
  const auto compare = [&](std::string_view thing, auto count) {
    const Machine* fullest = std::ranges::max(kinds, {}, count);
    for (const Machine* machine : kinds) {
      if (count(machine) == count(fullest)) continue;
      observations.push_back(
          {"unlike-nodes",
           fmt::format("{} has {}, where {} has {}", machine->name, counted(count(machine), thing),
                       fullest->name, count(fullest))});
    }
  };
  compare("GPU", [](const Machine* machine) { return gpus_of(*machine).size(); });
  compare("NIC", [](const Machine* machine) {
    std::size_t ports = 0;
    for (const Part* part : parts_of(*machine)) ports += part->ports.size();
    return ports;
  });
  return observations;
}

}  // namespace ringside::topology
