#pragma once

#include "simulator/scenario.h"
#include "storage/recording.h"

namespace ringside::simulator {

// Runs the scenario against the probe's recorder, and returns what the agents would have saved, by
// way of its encoding on disk. Each folder has its host's name.
Recording simulate(const Scenario& scenario, Dice& dice);

}  // namespace ringside::simulator
