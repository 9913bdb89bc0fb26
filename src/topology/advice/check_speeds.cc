#include "topology/advice/check_speeds.h"

#include <fmt/format.h>

#include <algorithm>

#include "topology/search/capacity.h"

namespace ringside::topology {
namespace {

std::pair<int, BusId> card_of(const Part& part) { return {part.host, part.bus >> 4}; }

// A GPU with a C2C link moves its data over that.
bool needs_pci(const Part& part) {
  return part.bus != kNoBus && (!part.ports.empty() || (part.gpu && part.gpu->c2c_bandwidth == 0));
}

// Old files give no PCI ids, so the GPU's model or the start of the NIC's name must agree too.
bool are_same_model(const Part& a, const Part& b) {
  const auto model = [](const Part& part) {
    return part.gpu ? architecture_of(*part.gpu) : part.ports.front().name.substr(0, 3);
  };
  return needs_pci(a) && needs_pci(b) && a.kind == b.kind && a.identity == b.identity &&
         model(a) == model(b);
}

class SpeedCheck {
 public:
  SpeedCheck(const Machine& machine, const std::optional<Cards>& limiting, Remarks& remarks)
      : machine_(machine), all_(parts_of(machine)), limiting_(limiting), remarks_(remarks) {}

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
  // A device's link should be as fast as its ports together, and as the link of any identical
  // device.
  void check_device_link(const Part& part) {
    const PciLink& link = part.link;
    const PciLink* best = &link;
    for (const Part* other : all_) {
      if (are_same_model(part, *other) && other->link.bandwidth() > best->bandwidth()) {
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
    // A B300's switch speaks PCIe 6 only to the GPU, and 5.0 x16 is all that its CPU has.
    const double most_of_cpus = PciLink{.gigatransfers = 32}.bandwidth();
    if (is_narrowed && part.gpu && needs_pci(part) && narrowest->link.bandwidth() < most_of_cpus) {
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
      if (!are_same_model(part, *other)) continue;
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
    const bool is_harmless = limiting_ && !limiting_->contains(card_of(flawed));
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
  const std::optional<Cards>& limiting_;
  Remarks& remarks_;
};

}  // namespace

Cards limiting_cards(const NodePlan& plan, const Bound& bound) {
  const Hardware& hardware = *plan.view.hardware;
  std::vector<int> links = bound.links;
  for (const Graph* graph : {&plan.ring, &plan.tree}) {
    const std::vector<double> loads = link_loads(plan.view, *graph);
    for (int link = 0; link < std::ssize(loads); ++link) {
      if (loads[link] > 0) links.push_back(link);
    }
  }
  Cards cards;
  for (const int index : links) {
    const Link& link = hardware.links[index];
    if (link.kind == Link::Kind::kFabric || link.kind == Link::Kind::kSocket) continue;
    // A vertex has a higher index than its parent, so this picks the link's lower end.
    cards.insert(card_of(*hardware.vertices[std::max(link.from, link.to)].part));
  }
  return cards;
}

void check_speeds(const Machine& machine, const std::optional<Cards>& limiting, Remarks& remarks) {
  SpeedCheck(machine, limiting, remarks).check();
}

}  // namespace ringside::topology
