#include <fmt/format.h>

#include <cmath>
#include <pugixml.hpp>

#include "topology/input/topology_file.h"

namespace ringside::topology {
namespace {

template <class Value>
void set(pugi::xml_node node, const char* name, const Value& value) {
  node.append_attribute(name) = fmt::to_string(value).c_str();
}

void write_cpu(const Part& part, pugi::xml_node node) {
  const CpuMaker maker = part.cpu.maker;
  if (part.host > 0) set(node, "host_hash", fmt::format("{:#x}", part.host));
  set(node, "numaid", part.cpu.numa);
  set(node, "arch",
      maker == CpuMaker::kArm     ? "arm64"
      : maker == CpuMaker::kPower ? "ppc64"
                                  : "x86_64");
  if (maker == CpuMaker::kArm || maker == CpuMaker::kPower) return;
  set(node, "vendor",
      maker == CpuMaker::kIntel     ? "GenuineIntel"
      : maker == CpuMaker::kAmd     ? "AuthenticAMD"
      : maker == CpuMaker::kZhaoxin ? "CentaurHauls"
                                    : "unknown");
  set(node, "familyid", part.cpu.family);
  set(node, "modelid", part.cpu.model);
}

// The format has only whole lanes and links, so the fractions that --slow leaves are rounded.
void write_pci(const Part& part, pugi::xml_node node) {
  set(node, "busid", describe_bus_id(part.bus));
  if (part.kind != Part::Kind::kOther) {
    set(node, "class",
        part.kind == Part::Kind::kGpu   ? "0x030200"
        : part.kind == Part::Kind::kNic ? "0x020700"
                                        : "0x060400");
  }
  set(node, "vendor", fmt::format("{:#06x}", part.identity.vendor));
  set(node, "device", fmt::format("{:#06x}", part.identity.device));
  set(node, "subsystem_vendor", fmt::format("{:#06x}", part.identity.subsystem_vendor));
  set(node, "subsystem_device", fmt::format("{:#06x}", part.identity.subsystem_device));
  set(node, "link_speed", fmt::format("{:.1f} GT/s PCIe", part.link.gigatransfers));
  set(node, "link_width", std::max(1L, std::lround(part.link.lanes * part.link.share)));
  // This attribute is Ringside's own, and the libraries ignore it.
  if (part.link.trained_lanes > 0 && part.link.trained_lanes < part.link.lanes) {
    set(node, "trained_width", part.link.trained_lanes);
  }
  for (const BusId bus : part.sideways) {
    set(node.append_child("pcilink"), "target", describe_bus_id(bus));
  }
}

void write_gpu(const Gpu& gpu, pugi::xml_node node) {
  set(node, "dev", gpu.dev);
  set(node, "sm", gpu.sm);
  if (!gpu.gfx.empty()) {
    set(node, "gcn", gpu.gfx);
    set(node, "arch", 0);  // RCCL requires these feature bits, and decides nothing by them.
  }
  set(node, "rank", gpu.rank);
  set(node, "gdr", gpu.gpu_direct ? 1 : 0);
  for (const FabricLink& link : gpu.fabric) {
    const pugi::xml_node child = node.append_child(gpu.gfx.empty() ? "nvlink" : "xgmi");
    set(child, "target", describe_bus_id(std::max<BusId>(link.peer, 0)));
    set(child, "count", std::lround(link.count));
    set(child, "tclass",
        link.target == FabricLink::Target::kGpu   ? "0x030200"
        : link.target == FabricLink::Target::kCpu ? "0x068001"
                                                  : "0x068000");
  }
  if (gpu.c2c_bandwidth > 0) {
    const pugi::xml_node child = node.append_child("c2c");
    set(child, "bw", std::lround(gpu.c2c_bandwidth * 1000));
    set(child, "count", 1);
  }
}

void write_port(const Port& port, pugi::xml_node node) {
  set(node, "name", port.name);
  set(node, "dev", port.dev);
  set(node, "latency", port.latency);
  set(node, "speed", std::lround(port.megabits));
  set(node, "port", port.number);
  set(node, "guid", fmt::format("{:#x}", port.guid));
  set(node, "gdr", port.gpu_direct ? 1 : 0);
  if (port.rail >= 0) set(node, "rail", port.rail);
  if (port.plane >= 0) set(node, "plane", port.plane);
}

void write_part(const Part& part, pugi::xml_node parent) {
  pugi::xml_node node = parent;
  if (part.kind == Part::Kind::kCpu) {
    write_cpu(part, node = parent.append_child("cpu"));
  } else if (part.bus != kNoBus) {
    write_pci(part, node = parent.append_child("pci"));
  }
  if (part.gpu) write_gpu(*part.gpu, node.append_child("gpu"));
  if (!part.ports.empty()) {
    pugi::xml_node nic = node.append_child("nic");
    for (const Port& port : part.ports) write_port(port, nic.append_child("net"));
  }
  for (const Part& below : part.parts) write_part(below, node);
}

}  // namespace

void write_topology_file(const Machine& machine, std::ostream& out) {
  pugi::xml_document document;
  const pugi::xml_node system = document.append_child("system");
  set(system, "version", has_amd_gpus(machine) ? 2 : 1);
  for (const Part& cpu : machine.cpus) write_part(cpu, system);
  // The libraries' own parser takes neither a declaration nor tabs.
  document.save(out, "  ", pugi::format_indent | pugi::format_no_declaration);
}

}  // namespace ringside::topology
