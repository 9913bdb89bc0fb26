#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <set>

#include "support/text.h"
#include "topology/advice/observations.h"

namespace ringside::topology {
namespace {

void remark_on(const Part& part, const std::string& kind, const std::string& remark,
               Remarks& remarks) {
  if (part.gpu) {
    remarks.add_for_gpu(kind, part.gpu->rank, remark);
  } else {
    remarks.add(kind, name_of(part), remark);
  }
}

std::optional<Observation> what_it_lacks(const Machine& machine) {
  int bare_gpus = 0;
  int bare_nics = 0;
  for (const Part* part : parts_of(machine)) {
    bare_gpus += part->kind == Part::Kind::kGpu && !part->gpu ? 1 : 0;
    bare_nics += part->kind == Part::Kind::kNic && part->ports.empty() ? 1 : 0;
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
  if (bare_gpus == 0) lacks.insert(lacks.begin(), "any GPU");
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

// What a device's link should carry: as much as its ports, or its best twin's link.
void check_device_link(const Part& part, const std::vector<const Part*>& all, Remarks& remarks) {
  const PciLink& link = part.link;
  const PciLink* best = &link;
  for (const Part* other : all) {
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
  if (!remark.empty()) remark_on(part, "pcie", remark, remarks);
}

void check_uplinks(const Part& part, const PciLink* narrowest, Remarks& remarks) {
  const bool is_narrowed = narrowest != nullptr && narrowest->bandwidth() < part.link.bandwidth();
  if (is_narrowed && part.gpu && needs_pci(part)) {
    remarks.add_for_gpu(
        "pcie", part.gpu->rank,
        fmt::format(
            "the way to the CPU narrows to {} ({:g} GB/s) at a switch, from the GPU's own {:g}",
            describe(*narrowest), narrowest->bandwidth(), part.link.bandwidth()));
  }
  if (part.kind == Part::Kind::kBridge && !is_narrowed) narrowest = &part.link;
  for (const Part& below : part.parts) check_uplinks(below, narrowest, remarks);
}

void check_ports(const std::vector<const Part*>& all, Remarks& remarks) {
  for (const Part* part : all) {
    double fastest = 0;
    bool has_gpu_direct = false;
    for (const Part* other : all) {
      if (!are_twins(*part, *other)) continue;
      for (const Port& port : other->ports) {
        fastest = std::max(fastest, port.megabits);
        has_gpu_direct = has_gpu_direct || port.gpu_direct;
      }
    }
    for (const Port& port : part->ports) {
      if (has_gpu_direct && !port.gpu_direct) {
        remarks.add("no-gpu-direct", port.name,
                    "the NIC does not offer GPUDirect, where others of its kind do");
      }
      if (port.megabits >= fastest) continue;
      remarks.add("slow-nic", port.name,
                  fmt::format("{:g} Gb/s, where others of its kind have {:g}", port.megabits / 1000,
                              fastest / 1000));
    }
  }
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
    // Where all GPUs have as many links, the gaps are by design.
    if (std::set(totals_.begin(), totals_.end()).size() > 1 && !check_mesh()) check_totals();
  }

 private:
  void say(int rank, const std::string& remark) {
    remarks_.add_for_gpu("missing-link", rank, remark);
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
                         : fmt::format("{:g} {}s, where the other pairs have {:g}", between_[a][b],
                                       word_, usual));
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
        say(rank, fmt::format("{:g} {}s, where other GPUs have {:g}", totals_[rank], word_, most));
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
  bool looks_virtual = true;
  for (const Part& cpu : machine.cpus) {
    for (const Part& part : cpu.parts) {
      if (!part.parts.empty()) return std::nullopt;
      if (!part.gpu) continue;
      ++gpus;
      looks_virtual = looks_virtual && ((part.bus >> 12 & 0xff) == 0 || cpu.cpu.numa < 0);
    }
  }
  if (gpus < 2 || !(looks_virtual || machine.is_virtual)) return std::nullopt;
  return {{"flat-pci",
           "every device hangs directly on a CPU, as in a virtual machine that hides its PCI "
           "switches. The library "
           "then cannot tell which NIC is near which GPU, and keeps GPUDirect off; set "
           "NCCL_TOPO_FILE to the "
           "cloud's topology file"}};
}

}  // namespace

std::vector<Observation> inspect(const Machine& machine) {
  Remarks remarks;
  const std::vector<const Part*> all = parts_of(machine);
  FabricCheck(machine, remarks).check();
  for (const Part* part : all) {
    if (needs_pci(*part)) check_device_link(*part, all, remarks);
  }
  for (const Part& cpu : machine.cpus) check_uplinks(cpu, nullptr, remarks);
  check_ports(all, remarks);

  std::vector<Observation> observations = remarks.observations();
  if (const auto flat = flattened_tree(machine)) observations.push_back(*flat);
  if (const auto lack = what_it_lacks(machine)) observations.insert(observations.begin(), *lack);
  for (const std::string& caveat : machine.caveats) observations.push_back({"assumed", caveat});
  return observations;
}

}  // namespace ringside::topology
