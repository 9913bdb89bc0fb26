#pragma once

#include <functional>

#include "simulator/training.h"
#include "storage/recording.h"

namespace ringside::simulator {

// Plays a run to the probe's recorders, one host at a time, each by its own clock. Gives `save` the
// host's number and its agent's tables, a few times as they grow.
void record_training(const Training& training,
                     const std::function<void(int, const AgentLog&)>& save);

// What the agents would have saved last, by way of its encoding on disk.
Recording record_training(const Training& training);

}  // namespace ringside::simulator
