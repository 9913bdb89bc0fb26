#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <map>
#include <set>

#include "base/text.h"
#include "topology/input/topology_file.h"
#include "topology/input/xml.h"

namespace ringside::topology {
namespace {

constexpr int kLargestNumber = 1 << 30;
constexpr int kLargestDev = 65535;
// The libraries limit each kind of device; this limit is for all parts together.
constexpr int kMaxParts = 8 * kMostDevices;

int integer_or(const XmlElement& element, const char* attribute, int otherwise, int least = 0) {
  return element.has(attribute) ? element.integer(attribute, least, kLargestNumber) : otherwise;
}

BusId bus_id(const XmlElement& element, const char* attribute) {
  const std::string text = element.text(attribute);
  const std::optional<BusId> bus = parse_bus_id(text);
  if (!bus) {
    element.fail(fmt::format("{}=\"{:.40}\" is not a bus id like 0000:3b:00.0", attribute, text));
  }
  return *bus;
}

bool is_gpu_class(std::string_view code) {
  return code.starts_with("0x03") || code.starts_with("0x1200");
}

// Old dumps give the architecture as a number.
std::string architecture_named(const std::string& gcn) {
  if (gcn == "910") return "gfx90a";
  return parse_integer<int>(gcn) ? "gfx" + gcn : gcn;
}

FabricLink read_fabric_link(const XmlElement& element) {
  constexpr std::string_view kPowerBridgeClass = "0x068001";
  const std::string code = lower_case(element.text("tclass"));
  FabricLink link;
  link.count = element.integer("count", 0, 1000);
  link.target = is_gpu_class(code)          ? FabricLink::Target::kGpu
                : code == kPowerBridgeClass ? FabricLink::Target::kCpu
                                            : FabricLink::Target::kSwitch;
  if (link.target == FabricLink::Target::kGpu) link.peer = bus_id(element, "target");
  return link;
}

class Reader {
 public:
  Machine read(const XmlElement& system) {
    for (const XmlElement& element : system.children()) {
      if (element.name() == "cpu") machine_.cpus.push_back(read_cpu(element));
    }
    if (machine_.cpus.empty()) system.fail("it has no <cpu>");
    assign_ranks();
    settle_port_numbers();
    return machine_;
  }

 private:
  Part new_part(const XmlElement& element, Part::Kind kind) {
    if (++parts_ > kMaxParts) element.fail(fmt::format("the limit is {} devices", kMaxParts));
    Part part;
    part.kind = kind;
    part.host = host_;
    return part;
  }

  Part read_cpu(const XmlElement& element) {
    const std::uint64_t hash = element.has("host_hash") ? element.hexadecimal("host_hash") : 0;
    host_ = hosts_.emplace(hash, hosts_.size()).first->second;
    if (++cpus_ > kMostDevices) element.fail(fmt::format("the limit is {} CPUs", kMostDevices));
    Part part = new_part(element, Part::Kind::kCpu);
    part.cpu = {.numa = static_cast<int>(element.integer("numaid", -1, kLargestNumber)),
                .maker = cpu_maker_named(element.has("arch") ? element.text("arch") : "",
                                         element.has("vendor") ? element.text("vendor") : ""),
                .family = integer_or(element, "familyid", 0),
                .model = integer_or(element, "modelid", 0)};
    for (const XmlElement& child : element.children()) {
      if (child.name() == "pci") part.parts.push_back(read_pci(child));
      if (child.name() != "nic") continue;
      Part nic = new_part(child, Part::Kind::kNic);
      read_ports(child, nic);
      if (!nic.ports.empty()) part.parts.push_back(nic);
    }
    return part;
  }

  Part read_pci(const XmlElement& element) {
    const std::string code = element.has("class") ? lower_case(element.text("class")) : "";
    Part part = new_part(element, is_gpu_class(code)         ? Part::Kind::kGpu
                                  : code.starts_with("0x02") ? Part::Kind::kNic
                                                             : Part::Kind::kBridge);
    part.bus = bus_id(element, "busid");
    part.identity = {integer_or(element, "vendor", 0), integer_or(element, "device", 0),
                     integer_or(element, "subsystem_vendor", 0),
                     integer_or(element, "subsystem_device", 0)};
    part.link.is_assumed = !element.has("link_speed");
    if (!part.link.is_assumed) {
      part.link.gigatransfers = parse_gigatransfers(element.text("link_speed"));
    }
    const int lanes = element.has("link_width") ? element.integer("link_width", 0, 1024) : 0;
    if (lanes > 0) part.link.lanes = lanes;
    part.link.trained_lanes = integer_or(element, "trained_width", 0);
    for (const XmlElement& child : element.children()) {
      const std::string name = child.name();
      if (name == "pci") part.parts.push_back(read_pci(child));
      if (name == "pcilink") part.sideways.push_back(bus_id(child, "target"));
      if (name == "gpu") read_gpu(child, part);
      if (name == "nic") read_ports(child, part);
    }
    if (part.kind == Part::Kind::kBridge && part.parts.empty() && !code.starts_with("0x0604")) {
      part.kind = Part::Kind::kOther;
    }
    if (part.gpu && !part.ports.empty()) element.fail("one device cannot be both a GPU and a NIC");
    if ((part.gpu || !part.ports.empty()) && !part.parts.empty()) {
      element.fail("a GPU or NIC cannot have devices below it");
    }
    return part;
  }

  void read_gpu(const XmlElement& element, Part& part) {
    part.kind = Part::Kind::kGpu;
    if (!element.has("sm") && !element.has("gcn")) return;
    if (part.gpu) element.fail("GPUs that are split among several ranks are not supported");
    Gpu& gpu = part.gpu.emplace();
    gpu.dev = element.integer("dev", 0, kLargestDev);
    gpu.rank = integer_or(element, "rank", -1, -1);
    gpu.sm = element.integer("sm", 1, 100'000);
    if (element.has("gcn")) gpu.gfx = architecture_named(lower_case(element.text("gcn")));
    gpu.gpu_direct = integer_or(element, "gdr", 1) != 0;
    for (const XmlElement& child : element.children()) {
      const std::string name = child.name();
      if (name == "nvlink" || name == "xgmi") gpu.fabric.push_back(read_fabric_link(child));
      if (name == "c2c") {
        gpu.c2c_bandwidth +=
            child.integer("bw", 0, kLargestNumber) * child.integer("count", 0, 1000) / 1000.0;
      }
      if (gpu.fabric.size() > kMostDevices) {
        child.fail(fmt::format("the limit is {} links", kMostDevices));
      }
    }
    check_gpu(element, part);
  }

  void check_gpu(const XmlElement& element, const Part& part) {
    const Gpu& gpu = *part.gpu;
    if (!gpu_buses_.emplace(host_, part.bus).second) {
      element.fail("another GPU has the same bus id");
    }
    if (!gpu_devs_.emplace(host_, gpu.dev).second) element.fail("another GPU has the same dev");
    if (gpu.rank >= 0 && !ranks_.insert(gpu.rank).second) {
      element.fail("another GPU has the same rank");
    }
    if (gpu_buses_.size() > kMostDevices) {
      element.fail(fmt::format("the limit is {} GPUs", kMostDevices));
    }
    if (gpu_buses_.size() == 1) is_amd_ = !gpu.gfx.empty();
    if (is_amd_ == gpu.gfx.empty()) element.fail("the file has both AMD and NVIDIA GPUs");
  }

  void read_ports(const XmlElement& nic, Part& part) {
    part.kind = Part::Kind::kNic;
    for (const XmlElement& element : nic.children()) {
      // NCCL 2.30 also lists ports that only its other plugins use.
      if (element.name() != "net" || !element.has("dev") || integer_or(element, "net", 1) == 0) {
        continue;
      }
      Port port;
      port.dev = element.integer("dev", 0, kLargestDev);
      port.name = element.has("name") ? element.text("name") : fmt::format("net{}", port.dev);
      // A dump lists a socket interface once for each CPU whose ranks saw it.
      if (part.bus == kNoBus && !socket_names_.emplace(host_, port.name).second) continue;
      port.number = integer_or(element, "port", 0, -1);
      port.guid = element.has("guid") ? element.hexadecimal("guid") : port.dev;
      if (const int speed = integer_or(element, "speed", 0, -1); speed > 0) port.megabits = speed;
      if (element.has("latency")) port.latency = element.number("latency", 0, 1e6);
      port.gpu_direct = integer_or(element, "gdr", 0) != 0;
      port.rail = integer_or(element, "rail", -1, -1);
      port.plane = integer_or(element, "plane", -1, -1);
      if (++ports_ > kMostDevices) element.fail(fmt::format("the limit is {} NICs", kMostDevices));
      part.ports.push_back(port);
    }
  }

  // A GPU without a rank is outside the job, unless the file gives none a rank.
  void assign_ranks() {
    for (Part* part : parts_of(machine_)) {
      if (!part->gpu || part->gpu->rank >= 0) continue;
      if (ranks_.empty()) {
        part->gpu->rank = part->host * (kLargestDev + 1) + part->gpu->dev;
      } else {
        part->gpu.reset();
      }
    }
    renumber_ranks(machine_);
  }

  void settle_port_numbers() {
    std::set<std::pair<int, int>> taken;
    std::vector<std::pair<int, Port*>> clashing;
    for (Part* part : parts_of(machine_)) {
      for (Port& port : part->ports) {
        if (!taken.emplace(part->host, port.dev).second) clashing.emplace_back(part->host, &port);
      }
    }
    for (const auto& [host, port] : clashing) {
      const int given = port->dev;
      while (!taken.emplace(host, port->dev).second) ++port->dev;
      machine_.caveats.push_back(
          fmt::format("two NICs have dev {}, so {} was given {}", given, port->name, port->dev));
    }
  }

  Machine machine_;
  std::map<std::uint64_t, int> hosts_;
  int host_ = 0;
  int parts_ = 0;
  int cpus_ = 0;
  int ports_ = 0;
  bool is_amd_ = false;
  std::set<std::pair<int, BusId>> gpu_buses_;
  std::set<std::pair<int, int>> gpu_devs_;
  std::set<int> ranks_;
  std::set<std::pair<int, std::string>> socket_names_;
};

}  // namespace

double parse_gigatransfers(std::string_view text) {
  constexpr std::array kSpeeds = {2.5, 5.0, 8.0, 16.0, 32.0, 64.0};
  const double speed =
      parse_number(text.substr(0, text.find_first_not_of("0123456789."))).value_or(8);
  return std::ranges::count(kSpeeds, speed) > 0 ? speed : 8;
}

CpuMaker cpu_maker_named(std::string_view architecture, std::string_view vendor) {
  const std::map<std::string, CpuMaker> makers = {{"arm64", CpuMaker::kArm},
                                                  {"ppc64", CpuMaker::kPower},
                                                  {"genuineintel", CpuMaker::kIntel},
                                                  {"authenticamd", CpuMaker::kAmd},
                                                  {"centaurhauls", CpuMaker::kZhaoxin},
                                                  {"shanghai", CpuMaker::kZhaoxin}};
  for (const std::string_view word : {architecture, vendor}) {
    if (const auto found = makers.find(lower_case(word)); found != makers.end()) {
      return found->second;
    }
  }
  return CpuMaker::kUnknown;
}

Machine read_topology_file(const std::string& path) {
  Machine machine = Reader().read(XmlFile(path, "system").root());
  machine.name = path;
  machine.is_file = true;
  return machine;
}

Machine read_topology_text(const std::string& name, std::string text) {
  Machine machine = Reader().read(XmlFile(name, std::move(text), "system").root());
  machine.name = name;
  return machine;
}

}  // namespace ringside::topology
