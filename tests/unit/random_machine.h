#pragma once

#include "simulator/scenario.h"
#include "topology/cluster.h"

namespace ringside::topology {

// A job on one or two kinds of made-up machine, for any of the libraries.
Request random_job(simulator::Dice& dice);

}  // namespace ringside::topology
