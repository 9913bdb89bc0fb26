#include "topology/advice/what_if.h"

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <set>
#include <stdexcept>

#include "base/text.h"

namespace ringside::topology {
namespace {

// The libraries see a port's current speed, but only a link's rated speed.
enum class Target { kNone, kPort, kLink };

// Scales the bandwidth of a target on one host. A target to remove is first scaled to zero.
class Editor {
 public:
  explicit Editor(std::vector<Part*> parts) : parts_(std::move(parts)) {}

  Target scale(const std::string& name, double share) const {
    if (scale_port(name, share)) return Target::kPort;
    return scale_pci_link(name, share) || scale_fabric_link(name, share) ? Target::kLink
                                                                         : Target::kNone;
  }

 private:
  Part* part_named(const std::string& name) const {
    for (Part* part : parts_) {
      if ((part->gpu && name == fmt::format("gpu{}", part->gpu->rank)) ||
          (part->bus != kNoBus && parse_bus_id(name) == part->bus)) {
        return part;
      }
    }
    return nullptr;
  }

  bool scale_port(const std::string& name, double share) const {
    for (Part* part : parts_) {
      for (Port& port : part->ports) {
        if (name != lower_case(port.name) && name != fmt::format("nic{}", port.dev)) continue;
        port.megabits *= share;
        return true;
      }
    }
    return false;
  }

  bool scale_pci_link(const std::string& name, double share) const {
    Part* part = part_named(name);
    if (part == nullptr) return false;
    part->link.share *= share;
    if (part->gpu) part->gpu->c2c_bandwidth *= share;
    return true;
  }

  bool scale_fabric_link(const std::string& name, double share) const {
    const std::vector<std::string_view> ends = split(name, '-');
    if (ends.size() != 2) return false;
    Part* a = part_named(std::string(ends[0]));
    if (ends[1] == "switch") return scale_links(a, FabricLink::Target::kSwitch, kNoBus, share);
    Part* b = part_named(std::string(ends[1]));
    if (a == nullptr || b == nullptr || a == b) return false;
    const bool is_there = scale_links(a, FabricLink::Target::kGpu, b->bus, share);
    return scale_links(b, FabricLink::Target::kGpu, a->bus, share) || is_there;
  }

  static bool scale_links(Part* from, FabricLink::Target target, BusId peer, double share) {
    if (from == nullptr || !from->gpu) return false;
    bool is_there = false;
    for (FabricLink& link : from->gpu->fabric) {
      if (link.target != target || link.peer != peer) continue;
      link.count *= share;
      is_there = true;
    }
    return is_there;
  }

  std::vector<Part*> parts_;
};

// A dump of an NVLink domain has several hosts, which repeat their NICs' names and bus ids.
std::map<int, std::vector<Part*>> parts_by_host(Machine& machine) {
  std::map<int, std::vector<Part*>> hosts;
  for (Part* part : parts_of(machine)) hosts[part->host].push_back(part);
  return hosts;
}

Target scale_on_all_hosts(Machine& machine, std::string_view target, double share) {
  Target found = Target::kNone;
  for (const auto& [host, parts] : parts_by_host(machine)) {
    found = std::max(found, Editor(parts).scale(lower_case(trim(target)), share));
  }
  if (found != Target::kNone) return found;
  throw std::runtime_error(
      fmt::format("{} has no \"{}\"; name a GPU (gpu0), a NIC (nic0, or its name), a bus id, or a "
                  "link that is there (gpu0-gpu1, gpu0-switch)",
                  machine.name, target));
}

double share_in(std::string_view text) {
  const std::string_view amount = trim(text.substr(text.rfind('=') + 1));
  const double share = parse_number(amount.substr(0, amount.size() - 1)).value_or(0) / 100;
  if (!amount.ends_with('%') || !(share >= 0.01 && share <= 1)) {
    throw std::runtime_error(fmt::format(
        "--slow {}: give the speed that is left, from 1% to 100%, as in gpu0=50%", text));
  }
  return share;
}

using DevsByHost = std::map<int, std::set<int>>;

DevsByHost port_devs(const Machine& machine) {
  DevsByHost devs;
  for (const Part* part : parts_of(machine)) {
    for (const Port& port : part->ports) devs[part->host].insert(port.dev);
  }
  return devs;
}

void sweep(Machine& machine) {
  DevsByHost lost = port_devs(machine);
  for (Part* part : parts_of(machine)) {
    if (std::erase_if(part->ports, [](const Port& port) { return port.megabits == 0; }) > 0 &&
        part->ports.empty()) {
      part->link.share = 0;
    }
  }
  remove_parts(machine, [](const Part& part) { return part.link.share == 0; });
  renumber_ranks(machine);
  for (const auto& [host, devs] : port_devs(machine)) {
    for (const int dev : devs) lost[host].erase(dev);
  }
  std::map<int, std::set<BusId>> gpus;
  for (const Part* part : gpus_of(machine)) gpus[part->host].insert(part->bus);
  for (Part* part : parts_of(machine)) {
    // The library numbers only the NICs that it finds, so a removed one leaves no gap.
    const std::set<int>& gone = lost[part->host];
    for (Port& port : part->ports) {
      port.dev -= std::distance(gone.begin(), gone.lower_bound(port.dev));
    }
    if (!part->gpu) continue;
    std::erase_if(part->gpu->fabric, [&](const FabricLink& link) {
      return link.count == 0 ||
             (link.target == FabricLink::Target::kGpu && !gpus[part->host].contains(link.peer));
    });
  }
}

}  // namespace

Machine change(Machine machine, const Changes& changes) {
  for (const std::string& target : changes.removed) scale_on_all_hosts(machine, target, 0);
  bool slows_link = false;
  for (const std::string_view text : changes.slowed) {
    const std::string_view target = text.substr(0, text.rfind('='));
    const double share = share_in(text);
    slows_link = scale_on_all_hosts(machine, target, share) == Target::kLink || slows_link;
  }
  if (slows_link) {
    machine.caveats.emplace_back(
        "the library is taken to know of the slower link. A real one does not notice a link that "
        "is up but slow: it keeps its graphs, and they run at that link's pace");
  }
  sweep(machine);
  machine.name += " (changed)";
  return machine;
}

}  // namespace ringside::topology
