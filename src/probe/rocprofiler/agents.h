// The SDK calls CPUs and GPUs agents.
#pragma once

#include "base/types/gpu_activity.h"
#include "probe/rocprofiler/sdk.h"

namespace ringside::rocprofiler {

// Each partition of a GPU is an agent.
inline constexpr std::size_t kMostAgents = 256;

// The SDK is asked only once there is work on a GPU: without AMD's driver, 0.6 answers by throwing.
void take_agents_from(const Sdk& sdk);

// 0 for a CPU.
gpu::BusId bus_id_of(std::uint64_t agent);

}  // namespace ringside::rocprofiler
