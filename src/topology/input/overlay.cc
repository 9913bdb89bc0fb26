#include "topology/input/overlay.h"

#include <algorithm>
#include <map>

namespace ringside::topology {
namespace {

// Returns the file's part for the last part of `branch`, and adds it and its ancestors if the file
// lacks them.
Part& part_for(std::vector<const Part*> branch, Machine& file) {
  const Part& found = *branch.back();
  const auto is_it = [&](const Part* part) {
    return found.kind == Part::Kind::kCpu
               ? part->kind == found.kind && part->cpu.numa == found.cpu.numa
               : found.bus != kNoBus && part->bus == found.bus;
  };
  const std::vector<Part*> known = parts_of(file);
  if (const auto same = std::ranges::find_if(known, is_it); same != known.end()) return **same;
  branch.pop_back();
  Part& added = (branch.empty() ? file.cpus : part_for(branch, file).parts).emplace_back(found);
  added.parts.clear();
  return added;
}

struct Described {
  std::map<BusId, Gpu> gpus;
  std::map<std::string, Port> ports;
};

void place_devices(std::vector<const Part*> branch, const Described& described, Machine& file) {
  const Part& found = *branch.back();
  if (found.kind == Part::Kind::kGpu || !found.ports.empty()) {
    Part& part = part_for(branch, file);
    part.kind = found.kind;
    if (part.link.is_assumed) part.link = found.link;
    part.link.trained_lanes = found.link.trained_lanes;
    part.gpu = found.gpu;
    part.ports = found.ports;
    if (const auto given = described.gpus.find(found.bus);
        part.gpu && given != described.gpus.end() && !given->second.fabric.empty()) {
      part.gpu->fabric = given->second.fabric;
    }
    for (Port& port : part.ports) {
      const auto given = described.ports.find(port.name);
      if (given == described.ports.end()) continue;
      port.megabits = given->second.megabits;
      port.latency = given->second.latency;
    }
  }
  branch.emplace_back();
  for (const Part& below : found.parts) {
    branch.back() = &below;
    place_devices(branch, described, file);
  }
}

}  // namespace

Machine lay_over(Machine file, const Machine& found) {
  Described described;
  for (Part* part : parts_of(file)) {
    if (part->gpu) described.gpus[part->bus] = *part->gpu;
    for (const Port& port : part->ports) described.ports[port.name] = port;
    part->gpu.reset();
    part->ports.clear();
    part->host = 0;
  }
  for (const Part& cpu : found.cpus) place_devices({&cpu}, described, file);
  // A file need not say what its CPUs are.
  for (Part& cpu : file.cpus) {
    if (cpu.cpu.maker != CpuMaker::kUnknown || found.cpus.empty()) continue;
    const int numa = cpu.cpu.numa;
    cpu.cpu = found.cpus.front().cpu;
    cpu.cpu.numa = numa;
  }
  return file;
}

}  // namespace ringside::topology
