#include "topology/input/this_machine.h"

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <stdexcept>

#include "base/files.h"
#include "base/text.h"
#include "topology/input/gpu_drivers.h"
#include "topology/input/name_filter.h"
#include "topology/input/topology_file.h"

namespace ringside::topology {
namespace {

using Folder = std::filesystem::path;

constexpr int kNvidia = 0x10de;
constexpr int kAmd = 0x1002;

std::string line_of(const Folder& file) { return std::string(trim(read_file(file).value_or(""))); }

double leading_number(const Folder& file) {
  const std::string line = line_of(file);
  return parse_number(line.substr(0, line.find_first_of(" :"))).value_or(0);
}

int identifier(const Folder& file) {
  const std::string line = line_of(file);
  return parse_integer<int>(line.substr(line.starts_with("0x") ? 2 : 0), 16).value_or(0);
}

std::optional<BusId> bus_of(const Folder& folder) {
  return parse_bus_id(folder.filename().string());
}

Folder resolve(const Folder& link) {
  std::error_code error;
  return std::filesystem::canonical(link, error);
}

// The libraries rate a link at the best that both its ends can do, not at what it has now.
PciLink link_of(const Folder& device) {
  const auto slower_end = [&](const char* name) {
    const double own = leading_number(device / name);
    const double port = leading_number(device.parent_path() / name);
    return port > 0 ? std::min(own, port) : own;
  };
  PciLink link;
  link.gigatransfers = parse_gigatransfers(std::to_string(slower_end("max_link_speed")));
  // A virtual device may report 0 or 255 lanes.
  if (const int lanes = slower_end("max_link_width"); lanes > 0 && lanes <= 32) link.lanes = lanes;
  link.trained_lanes = leading_number(device / "current_link_width");
  return link;
}

class Surveyor {
 public:
  explicit Surveyor(Folder root) : root_(std::move(root)) {}

  Machine survey() {
    read_processor();
    add_gpus();
    if (machine_.cpus.empty()) {
      throw std::runtime_error(
          "this machine has no NVIDIA or AMD GPU; give a topology file, or --machine NAME");
    }
    if (!add_rdma_ports()) add_socket_ports("");
    return finish();
  }

  Inventory take_inventory(std::string_view interfaces) {
    read_processor();
    add_gpus();
    add_rdma_ports();
    add_socket_ports(interfaces);
    return {finish(), rdma_ports_};
  }

 private:
  Machine finish() {
    for (Part* part : parts_of(machine_)) {
      if (part->gpu) part->gpu->rank = part->gpu->dev;
    }
    renumber_ranks(machine_);
    machine_.name = "this machine";
    return machine_;
  }

  void read_processor() {
    const std::string text = read_file(root_ / "proc/cpuinfo").value_or("");
    std::map<std::string_view, std::string_view> first;
    for (const std::string_view line : split(text, '\n')) {
      const std::size_t colon = line.find(':');
      if (colon != std::string_view::npos) {
        first.emplace(trim(line.substr(0, colon)), trim(line.substr(colon + 1)));
      }
    }
    cpu_.maker =
        cpu_maker_named(first.contains("CPU implementer") ? "arm64" : "", first["vendor_id"]);
    // Linux adds the extended family to the base one, where the libraries shift it.
    const int family = parse_integer<int>(first["cpu family"]).value_or(0);
    cpu_.family = family > 15 ? 15 + (family - 15) * 16 : family;
    cpu_.model = parse_integer<int>(first["model"]).value_or(0);
    machine_.is_virtual = std::ranges::count(split(first["flags"], ' '), "hypervisor") > 0;
  }

  Part& cpu_numbered(int numa) {
    for (Part& cpu : machine_.cpus) {
      if (cpu.cpu.numa == numa) return cpu;
    }
    Part& cpu = machine_.cpus.emplace_back();
    cpu.kind = Part::Kind::kCpu;
    cpu.cpu = cpu_;
    cpu.cpu.numa = numa;
    return cpu;
  }

  // Adds a device and the switches above it. A switch is two levels in sysfs, and one here.
  Part& place(const Folder& device) {
    const Folder above = device.parent_path().parent_path();
    Part& parent =
        bus_of(device.parent_path()) && bus_of(above)
            ? place(above)
            : cpu_numbered(parse_integer<int>(line_of(device / "numa_node")).value_or(-1));
    const BusId bus = bus_of(device).value();
    const auto next = std::ranges::lower_bound(parent.parts, bus, {}, &Part::bus);
    if (next != parent.parts.end() && next->bus == bus) return *next;
    Part& part = *parent.parts.emplace(next);
    part.bus = bus;
    part.identity = {identifier(device / "vendor"), identifier(device / "device"),
                     identifier(device / "subsystem_vendor"),
                     identifier(device / "subsystem_device")};
    part.link = link_of(device);
    return part;
  }

  void add_gpus() {
    const Folder devices = root_ / "sys/bus/pci/devices";
    std::vector<BusId> all;
    std::vector<BusId> nvidia;
    for (const std::string& name : list_directory(devices)) {
      const int vendor = identifier(devices / name / "vendor");
      const int kind = identifier(devices / name / "class") >> 16;
      const std::optional<BusId> bus = parse_bus_id(name);
      if (!bus || (vendor != kNvidia && vendor != kAmd) || (kind != 0x03 && kind != 0x12)) continue;
      all.push_back(*bus);
      if (vendor == kNvidia) nvidia.push_back(*bus);
    }
    // On a machine with NVIDIA GPUs, an AMD GPU is taken for the CPU's integrated graphics.
    GpusByBus described = describe_nvidia_gpus(nvidia, root_);
    if (described.empty()) described = describe_amd_gpus(root_);
    for (const BusId bus : all) {
      const Folder device = resolve(devices / describe_bus_id(bus));
      if (!bus_of(device)) continue;
      Part& part = place(device);
      part.kind = Part::Kind::kGpu;
      if (described.contains(bus)) part.gpu = described.at(bus);
    }
    if (described.empty()) machine_.caveats.emplace_back("the GPUs' driver did not answer");
  }

  void add_port(const Folder& device, Port port) {
    port.dev = ports_++;
    if (bus_of(device)) {
      Part& part = place(device);
      part.kind = Part::Kind::kNic;
      return part.ports.push_back(port);
    }
    if (machine_.cpus.empty()) return;
    std::vector<Part>& parts = machine_.cpus.front().parts;
    Part& part = *parts.emplace(parts.begin());
    part.kind = Part::Kind::kNic;
    part.ports.push_back(port);
  }

  bool add_rdma_ports() {
    constexpr int kActive = 4;
    const Folder adapters = root_ / "sys/class/infiniband";
    std::map<std::string, int> functions_seen;
    std::map<std::string, std::string> first_adapters;
    for (const std::string& name : list_directory(adapters)) {
      const Folder adapter = adapters / name;
      // The libraries attach all ports of a card to its first PCI function, and number them in
      // sequence.
      Folder device = resolve(adapter / "device");
      std::string first_function = device.string();
      if (bus_of(device)) first_function.back() = '0';
      if (std::filesystem::exists(first_function)) device = first_function;
      if (bus_of(device)) first_adapters.emplace(device, name);
      std::string guid = line_of(adapter / "sys_image_guid");
      std::erase(guid, ':');
      for (const std::string& number : list_directory(adapter / "ports")) {
        if (leading_number(adapter / "ports" / number / "state") != kActive) continue;
        const double gigabits = leading_number(adapter / "ports" / number / "rate");
        if (bus_of(device)) {
          rdma_ports_.push_back({name, parse_integer<int>(number).value_or(1), ports_});
        }
        add_port(device,
                 {.name = name,
                  .number = parse_integer<int>(number).value_or(1) + functions_seen[device]++,
                  .guid = parse_integer<std::uint64_t>(guid, 16).value_or(ports_),
                  .megabits = gigabits > 0 ? gigabits * 1000 : Port{}.megabits,
                  .gpu_direct = true});
      }
    }
    for (const auto& [card, adapter] : first_adapters) {
      if (!functions_seen.contains(card)) rdma_ports_.push_back({adapter});
    }
    if (ports_ > 0) {
      machine_.caveats.emplace_back(
          "sysfs does not say whether GPUDirect RDMA works; it is assumed to");
    }
    return ports_ > 0;
  }

  // The libraries take IP over InfiniBand if there is any, and local interfaces only as a last
  // resort. A filter of one letter counts as none.
  void add_socket_ports(std::string_view filter) {
    const Folder interfaces = root_ / "sys/class/net";
    std::map<int, std::vector<std::string>> by_preference;
    for (const std::string& name : list_directory(interfaces)) {
      const std::string state = line_of(interfaces / name / "operstate");
      if (state != "up" && state != "unknown") continue;
      if (filter.size() > 1) {
        if (passes_filter(filter, name)) by_preference[0].push_back(name);
        continue;
      }
      const bool is_local =
          name.starts_with("lo") || name.starts_with("docker") || name.starts_with("virbr");
      by_preference[name.starts_with("ib") ? 0 : is_local ? 2 : 1].push_back(name);
    }
    if (by_preference.empty()) return;
    std::vector<std::string>& names = by_preference.begin()->second;
    constexpr std::size_t kMostInterfaces = 16;
    if (names.size() > kMostInterfaces) {
      machine_.caveats.push_back(fmt::format(
          "the library takes only {} of the {} socket interfaces; the physical ones are "
          "assumed to be among them",
          kMostInterfaces, names.size()));
      std::stable_partition(names.begin(), names.end(), [&](const std::string& name) {
        return !resolve(interfaces / name / "device").empty();
      });
      names.resize(kMostInterfaces);
    }
    for (const std::string& name : names) {
      const double megabits = leading_number(interfaces / name / "speed");
      add_port(resolve(interfaces / name / "device"),
               {.name = name,
                .guid = static_cast<std::uint64_t>(ports_),
                .megabits = megabits > 0 ? megabits : Port{}.megabits});
    }
  }

  Folder root_;
  Machine machine_;
  std::vector<RdmaPort> rdma_ports_;
  Cpu cpu_;
  int ports_ = 0;
};

}  // namespace

Machine read_this_machine(const std::filesystem::path& root) { return Surveyor(root).survey(); }

Inventory take_inventory(std::string_view interfaces) {
  return Surveyor("/").take_inventory(interfaces);
}

}  // namespace ringside::topology
