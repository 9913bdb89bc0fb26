#pragma once

#include "format/recording.h"
#include "simulator/scenario.h"

namespace ringside::simulator {

// Runs the scenario's hosts, GPUs and proxies against the probe's recorder, and returns what the
// agents would have saved, by way of its encoding on disk.
Recording simulate(const Scenario& scenario, Dice& dice);

}  // namespace ringside::simulator
