#include "topology/arrange.h"

#include <algorithm>
#include <climits>
#include <map>

namespace ringside::topology {
namespace {

// Only the InfiniBand transport merges ports, and a file shows which one drove a port by its name.
bool is_mergeable(const Port& port) {
  return port.name.starts_with("mlx") && port.name.find('+') == std::string::npos;
}

// Makes one wide port of the ports of a card. They may be on several PCI functions.
class PortMerger {
 public:
  PortMerger(Machine& machine, int most) : machine_(machine), most_(most) {}

  void merge_all() {
    std::vector<std::pair<int, int>> hosts_and_devs;
    for (const Part* part : parts_of(machine_)) {
      for (const Port& port : part->ports) {
        next_dev_[part->host] = std::max(next_dev_[part->host], port.dev + 1);
        if (is_mergeable(port)) hosts_and_devs.emplace_back(part->host, port.dev);
      }
    }
    // Merged ports are numbered after the real ones, in the order of their first members.
    std::sort(hosts_and_devs.begin(), hosts_and_devs.end());
    for (const auto& [host, dev] : hosts_and_devs) merge_card_of(host, dev);
  }

 private:
  struct Member {
    Part* function;
    Port port;
  };

  void merge_card_of(int host, int dev) {
    for (Part* parent : parts_of(machine_)) {
      for (const Part& function : parent->parts) {
        const auto is_it = [&](const Port& port) { return port.dev == dev; };
        if (function.host == host && std::ranges::any_of(function.ports, is_it)) {
          return merge(*parent, members(*parent, function.bus));
        }
      }
    }
  }

  std::vector<Member> members(Part& parent, BusId bus) const {
    std::vector<Member> found;
    for (Part& function : parent.parts) {
      if (function.bus >> 4 != bus >> 4) continue;
      for (const Port& port : function.ports) {
        if (is_mergeable(port)) found.push_back({&function, port});
      }
    }
    std::sort(found.begin(), found.end(),
              [](const Member& a, const Member& b) { return a.port.dev < b.port.dev; });
    if (found.size() > most_) found.resize(most_);
    return found;
  }

  void merge(Part& parent, const std::vector<Member>& members) {
    if (members.size() < 2) return;
    Part& first = *members.front().function;
    Port merged = members.front().port;
    merged.dev = next_dev_[first.host]++;
    bool is_one_function = true;
    for (const Member& member : members) {
      std::erase_if(member.function->ports,
                    [&](const Port& port) { return port.dev == member.port.dev; });
      if (&member == &members.front()) continue;
      merged.name += "+" + member.port.name;
      merged.megabits += member.port.megabits;
      is_one_function = is_one_function && member.function == &first;
    }
    if (is_one_function) return first.ports.push_back(merged);
    // The functions share one slot, so the card keeps the link of one.
    Part card = first;
    card.ports = {merged};
    parent.parts.push_back(card);
  }

  Machine& machine_;
  std::size_t most_;
  std::map<int, int> next_dev_;
};

// NCCL fuses the ranks' topologies in rank order, and each has the branches to its own GPU and to
// all NICs of its host. Sorts `parts` that way, and returns the first rank that has any of them.
int order_by_first_rank(std::vector<Part>& parts, const std::map<int, int>& first_rank_of_host) {
  std::multimap<int, Part> ordered;
  for (Part& part : parts) {
    int rank = order_by_first_rank(part.parts, first_rank_of_host);
    if (part.gpu) rank = part.gpu->rank;
    const auto host = first_rank_of_host.find(part.host);
    if (!part.ports.empty() && host != first_rank_of_host.end()) rank = host->second;
    ordered.emplace(rank, std::move(part));
  }
  parts.clear();
  for (auto& entry : ordered) parts.push_back(std::move(entry.second));
  return ordered.empty() ? INT_MAX : ordered.begin()->first;
}

// A card is a rail, and a port's place on its PCI function is its plane. The numbers lie above the
// 16 bits of a network plugin's own, so that they equal none of those.
void derive_rails_and_planes(Machine& machine) {
  constexpr int kFirstDerived = 1 << 16;
  std::map<std::pair<int, std::uint64_t>, int> rail_of_card;
  for (Part* part : parts_of(machine)) {
    int next_plane = kFirstDerived;
    for (Port& port : part->ports) {
      const int next_rail = kFirstDerived + rail_of_card.size();
      const int rail = rail_of_card.try_emplace({part->host, port.guid}, next_rail).first->second;
      if (port.rail < 0) port.rail = rail;
      if (port.plane < 0) port.plane = next_plane++;
    }
  }
}

bool is_unused(const Part& part) { return !part.gpu && part.ports.empty() && part.parts.empty(); }

}  // namespace

Machine arrange(Machine machine, const Rules& rules, const Settings& settings) {
  if (machine.is_file && !rules.rebuilds_files) {
    // RCCL counts an empty CPU of a file when it recognises the machine.
    remove_parts(machine,
                 [](const Part& part) { return part.kind != Part::Kind::kCpu && is_unused(part); });
    return machine;
  }
  if (settings.merge_ports) PortMerger(machine, rules.max_merged_ports).merge_all();
  remove_parts(machine, is_unused);
  if (rules.derives_rails_and_planes) derive_rails_and_planes(machine);
  std::map<int, int> first_rank_of_host;
  for (const Part* part : gpus_of(machine)) first_rank_of_host.emplace(part->host, part->gpu->rank);
  order_by_first_rank(machine.cpus, first_rank_of_host);
  return machine;
}

}  // namespace ringside::topology
