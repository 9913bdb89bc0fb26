#include "probe/rocprofiler/agents.h"

#include <pthread.h>

namespace ringside::rocprofiler {
namespace {

struct KnownGpu {
  std::uint64_t agent;
  gpu::BusId bus_id;
};

const Sdk* source_of_agents = nullptr;
std::array<KnownGpu, kMostAgents> known_gpus;
std::size_t known_gpu_count = 0;

int take_agents(int /*layout*/, const abi::Agent* const* agents, std::size_t count,
                void* /*data*/) {
  for (const abi::Agent* agent : std::span(agents, count)) {
    if (agent->type != abi::kGpuAgent || known_gpu_count == known_gpus.size()) continue;
    const std::uint32_t place = agent->location;
    known_gpus[known_gpu_count++] = {
        agent->id, gpu::bus_id(agent->domain, place >> 8 & 0xff, place >> 3 & 0x1f, place & 7)};
  }
  return 0;
}

void ask_for_agents() {
  source_of_agents->call("rocprofiler_query_available_agents", abi::kAgentLayout, take_agents,
                         sizeof(abi::Agent), static_cast<void*>(nullptr));
}

}  // namespace

void take_agents_from(const Sdk& sdk) { source_of_agents = &sdk; }

gpu::BusId bus_id_of(std::uint64_t agent) {
  static pthread_once_t asked = PTHREAD_ONCE_INIT;
  pthread_once(&asked, ask_for_agents);
  for (const KnownGpu& known : std::span(known_gpus.data(), known_gpu_count)) {
    if (known.agent == agent) return known.bus_id;
  }
  return 0;
}

}  // namespace ringside::rocprofiler
