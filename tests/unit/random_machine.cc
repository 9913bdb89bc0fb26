#include "unit/random_machine.h"

#include <algorithm>

#include "simulator/fuzzing.h"

namespace ringside::topology {
namespace {

using simulator::pick;

class MachineMaker {
 public:
  MachineMaker(simulator::Dice& dice, bool is_amd) : dice_(dice) {
    gpu_.gfx =
        is_amd ? pick(dice, {"gfx906", "gfx908", "gfx90a", "gfx942", "gfx950", "gfx1201"}) : "";
    gpu_.sm = is_amd ? pick(dice, {60, 110, 304}) : pick(dice, {60, 70, 80, 86, 90, 100});
  }

  Machine make() {
    const Cpu cpu = pick<Cpu>(dice_, {{0, CpuMaker::kIntel, 6, 85},
                                      {0, CpuMaker::kIntel, 6, 143},
                                      {0, CpuMaker::kAmd, 143, 49},
                                      {0, CpuMaker::kArm, 0, 0}});
    for (int numa = dice_.between(1, 3); numa-- > 0;) {
      Part& part = machine_.cpus.emplace_back();
      part.kind = Part::Kind::kCpu;
      part.cpu = cpu;
      part.cpu.numa = numa;
    }
    for (int count = dice_.between(0, 5); count > 0; --count) add(Part::Kind::kBridge);
    const int gpus = pick(dice_, {1, 2, 3, 4, 4, 6, 8, 8});
    for (int dev = 0; dev < gpus; ++dev) {
      Gpu& gpu = add(Part::Kind::kGpu).gpu.emplace(gpu_);
      gpu.dev = gpu.rank = dev;
    }
    for (int dev = 0, cards = dice_.between(1, gpus); cards > 0; --cards) {
      Part& card = add(Part::Kind::kNic);
      for (int number = pick(dice_, {1, 1, 2}); number > 0; --number, ++dev) {
        card.ports.push_back({.name = "mlx5_" + std::to_string(dev),
                              .dev = dev,
                              .number = number,
                              .guid = static_cast<std::uint64_t>(card.bus),
                              .megabits = pick(dice_, {25e3, 100e3, 200e3, 400e3}),
                              .gpu_direct = dice_.between(0, 5) > 0});
      }
    }
    link_gpus();
    machine_.name = "random";
    return machine_;
  }

 private:
  Part& add(Part::Kind kind) {
    std::vector<Part*> parents = parts_of(machine_);
    std::erase_if(parents, [](const Part* part) {
      return part->kind == Part::Kind::kGpu || part->kind == Part::Kind::kNic;
    });
    Part& part = parents[dice_.between(0, parents.size() - 1)]->parts.emplace_back();
    part.kind = kind;
    part.bus = bus_ += 0x3000;
    part.link = {pick(dice_, {8.0, 16.0, 32.0, 32.0}), pick(dice_, {8, 16, 16, 16})};
    return part;
  }

  void link_gpus() {
    std::vector<Part*> gpus = parts_of(machine_);
    std::erase_if(gpus, [](const Part* part) { return !part->gpu; });
    const bool has_switch = gpu_.gfx.empty() && dice_.between(0, 2) == 0;
    const int percent_linked = has_switch ? 0 : pick(dice_, {0, 40, 90, 100});
    for (Part* a : gpus) {
      if (has_switch) {
        a->gpu->fabric.push_back(
            {FabricLink::Target::kSwitch, kNoBus, pick(dice_, {12.0, 18.0, 18.0})});
      }
      for (Part* b : gpus) {
        if (a->bus >= b->bus || dice_.between(0, 99) >= percent_linked) continue;
        const double count = percent_linked > 50 ? 1 : dice_.between(1, 4);
        a->gpu->fabric.push_back({FabricLink::Target::kGpu, b->bus, count});
        b->gpu->fabric.push_back({FabricLink::Target::kGpu, a->bus, count});
      }
    }
  }

  simulator::Dice& dice_;
  Gpu gpu_;
  Machine machine_;
  BusId bus_ = 0;
};

}  // namespace

Request random_job(simulator::Dice& dice) {
  Request request;
  request.context.rules =
      rules_of(pick(dice, {Library::kNccl228, Library::kNccl230, Library::kNccl232,
                           Library::kRccl228, Library::kRccl230}));
  for (int kinds = pick(dice, {1, 1, 1, 2}); kinds > 0; --kinds) {
    request.machines.push_back(MachineMaker(dice, request.context.rules.is_rccl()).make());
  }
  for (int hosts = pick(dice, {1, 2, 2, 3, 5, 12}); hosts > 0; --hosts) {
    request.machine_of_host.push_back(dice.between(0, request.machines.size() - 1));
  }
  const Variables variables =
      pick<Variables>(dice, {{},
                             {},
                             {},
                             {{"NCCL_CROSS_NIC", "0"}},
                             {{"NCCL_CROSS_NIC", "1"}},
                             {{"NCCL_P2P_DISABLE", "1"}},
                             {{"NCCL_MAX_NCHANNELS", "3"}, {"NCCL_MIN_NCHANNELS", "7"}},
                             {{"NCCL_NET_GDR_LEVEL", "SYS"}, {"NCCL_PXN_DISABLE", "0"}}});
  request.context.settings = read_settings(variables, request.context.rules);
  return request;
}

}  // namespace ringside::topology
