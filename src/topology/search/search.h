// Finds the graph that the library would find: which terms it tries, in what order, and when it
// stops.
#pragma once

#include "topology/search/packer.h"

namespace ringside::topology {

// The strictest terms that any channel could meet. A graph that is not searched for reports these.
Terms strictest_terms(const View& view, Pattern pattern);

// What the library uses if its search finds nothing: the GPUs in order, at a nominal speed.
Graph fallback(const View& view, Terms terms);

// The result has at least one channel, except for NVLS.
Graph search(const View& view, Pattern pattern, ChannelRange range);

}  // namespace ringside::topology
