#include <fmt/format.h>

#include "analysis/setup/adviser.h"
#include "base/cpu_list.h"

namespace ringside {

void advise_on_cpus(Adviser& adviser) {
  const Job& job = adviser.job;
  for (const JobNode& node : adviser.setup.nodes()) {
    for (const RankIndex rank : node.ranks) {
      const ProcessSetup& setup = adviser.process_of(rank).setup;
      if (setup.cores == 0 || node.survey == nullptr) continue;
      // If the node has no more cores than ranks, nothing would be gained.
      if (setup.cores == 1 && node.survey->facts.cores > std::ssize(node.ranks)) {
        adviser.add("one-core", Adviser::Subject::kRanks, {rank},
                    "may run on only one core, where the library's proxy thread competes with the "
                    "program",
                    "give each rank several (mpirun --bind-to none or --map-by slot:PE=N, srun "
                    "--cpus-per-task=N)");
      }
      const NodeDevice* gpu = adviser.setup.gpu_device_of(rank);
      const auto is_in_same_process = [&](RankIndex other) {
        return other != rank && job.ranks[other].process == job.ranks[rank].process;
      };
      if (gpu == nullptr || std::ranges::any_of(node.ranks, is_in_same_process)) continue;
      const CpuSet near = parse_cpu_list(gpu->near_cpus);
      if (near.none() || (near & parse_cpu_list(setup.cpus)).any()) continue;
      adviser.add("far-from-gpu", Adviser::Subject::kRanks, {rank},
                  "may run only on CPUs outside the GPU's NUMA node",
                  "bind each rank to the CPUs beside its GPU (numactl --cpunodebind, srun "
                  "--gpu-bind=closest), or not at all",
                  fmt::format(": rank {} has CPUs {}, and its GPU is beside {}",
                              job.ranks[rank].number, setup.cpus, gpu->near_cpus));
    }
  }
}

}  // namespace ringside
