#pragma once

#include "simulator/scenario.h"

namespace ringside::simulator {

// A larger send ends only once its receive is posted.
inline constexpr std::uint64_t kLargestEagerSend = 4096;

// A solver on 2 to 16 ranks. Communicator 0 is the world, and the program creates the others.
Scenario make_mpi_scenario(Fault fault, Dice& dice, int most_ranks);

}  // namespace ringside::simulator
