#include "topology/machine.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <map>

#include "base/text.h"

namespace ringside::topology {
namespace {

template <class AnyPart, class Parts>
void collect(Parts& parts, std::vector<AnyPart*>& all) {
  for (AnyPart& part : parts) {
    all.push_back(&part);
    collect(part.parts, all);
  }
}

template <class AnyPart>
std::vector<AnyPart*> gpus_by_rank(std::vector<AnyPart*> parts) {
  std::erase_if(parts, [](const Part* part) { return !part->gpu; });
  std::stable_sort(parts.begin(), parts.end(),
                   [](const Part* a, const Part* b) { return a->gpu->rank < b->gpu->rank; });
  return parts;
}

void remove_from(std::vector<Part>& parts, bool (*unwanted)(const Part&)) {
  for (Part& part : parts) remove_from(part.parts, unwanted);
  std::erase_if(parts, unwanted);
}

}  // namespace

std::optional<BusId> parse_bus_id(std::string_view text) {
  if (std::count(text.begin(), text.end(), ':') != 2 || text.front() == '-') return std::nullopt;
  std::string digits(text);
  std::erase_if(digits, [](char letter) { return letter == ':' || letter == '.'; });
  return parse_integer<BusId>(digits, 16);
}

std::string describe_bus_id(BusId bus) {
  return fmt::format("{:04x}:{:02x}:{:02x}.{:x}", bus >> 20, (bus >> 12) & 0xff, (bus >> 4) & 0xff,
                     bus & 0xf);
}

double PciLink::bandwidth() const {
  // 8 GT/s carries 0.75 GB/s a lane. The older line code of slower links loses a further fifth.
  const double per_gigatransfer = gigatransfers < 8 ? 0.075 : 0.75 / 8;
  return gigatransfers * per_gigatransfer * lanes * share;
}

std::string describe(const PciLink& link) {
  const double speed = link.gigatransfers;
  const long generation = speed < 8 ? std::lround(speed / 2.5) : std::lround(std::log2(speed));
  return fmt::format("PCIe {}.0 x{}{}", generation, link.lanes,
                     link.share < 1 ? fmt::format(" at {:g}%", link.share * 100) : "");
}

std::vector<Part*> parts_of(Machine& machine) {
  std::vector<Part*> all;
  collect(machine.cpus, all);
  return all;
}

std::vector<const Part*> parts_of(const Machine& machine) {
  std::vector<const Part*> all;
  collect(machine.cpus, all);
  return all;
}

std::vector<const Part*> gpus_of(const Machine& machine) { return gpus_by_rank(parts_of(machine)); }

bool has_amd_gpus(const Machine& machine) {
  const std::vector<const Part*> gpus = gpus_of(machine);
  return !gpus.empty() && !gpus.front()->gpu->gfx.empty();
}

void remove_parts(Machine& machine, bool (*unwanted)(const Part&)) {
  remove_from(machine.cpus, unwanted);
}

void renumber_ranks(Machine& machine) {
  int rank = 0;
  for (Part* part : gpus_by_rank(parts_of(machine))) part->gpu->rank = rank++;
}

Machine join_hosts(const std::vector<const Machine*>& hosts) {
  Machine domain = *hosts.front();
  domain.cpus.clear();
  domain.caveats.clear();
  std::map<std::string, int> hosts_named;
  int next_host = 0;
  int next_rank = 0;
  for (const Machine* original : hosts) {
    Machine copy = *original;
    const int first_host = next_host;
    const int first_rank = next_rank;
    for (Part* part : parts_of(copy)) {
      part->host += first_host;
      next_host = std::max(next_host, part->host + 1);
      if (part->gpu) {
        part->gpu->rank += first_rank;
        ++next_rank;
      }
    }
    domain.cpus.insert(domain.cpus.end(), copy.cpus.begin(), copy.cpus.end());
    if (++hosts_named[copy.name] > 1) continue;
    domain.caveats.insert(domain.caveats.end(), copy.caveats.begin(), copy.caveats.end());
  }
  if (hosts_named.size() > 1) {
    const auto count = [](const auto& entry) { return entry.second; };
    domain.name = "the domain with " + std::ranges::min_element(hosts_named, {}, count)->first;
  }
  return domain;
}

std::string name_of(const Part& part) {
  if (part.kind == Part::Kind::kCpu) return fmt::format("CPU {}", part.cpu.numa);
  if (part.gpu) return fmt::format("GPU {}", part.gpu->rank);
  if (part.ports.size() == 1) return part.ports.front().name;
  if (part.ports.size() == 2) return part.ports.front().name + "/" + part.ports.back().name;
  if (!part.ports.empty()) {
    return fmt::format("{} and {} more", part.ports.front().name, part.ports.size() - 1);
  }
  constexpr std::array kKinds = {"CPU", "switch", "GPU", "NIC", "device"};
  const char* kind = kKinds[static_cast<int>(part.kind)];
  return part.bus == kNoBus ? kind : fmt::format("{} {}", kind, describe_bus_id(part.bus));
}

std::string host_suffix(const Machine& machine, const Part& part) {
  const auto is_elsewhere = [&](const Part& cpu) { return cpu.host != part.host; };
  return !part.gpu && std::ranges::any_of(machine.cpus, is_elsewhere)
             ? fmt::format(" of host {}", part.host)
             : "";
}

std::string architecture_of(const Gpu& gpu) {
  return gpu.gfx.empty() ? fmt::format("sm_{}", gpu.sm) : gpu.gfx;
}

}  // namespace ringside::topology
