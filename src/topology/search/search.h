// The libraries' search: which terms they try, in what order, and when they are content.
#pragma once

#include "topology/search/packer.h"

namespace ringside::topology {

// The strictest terms that any channel could meet. A graph that is not searched for reports these.
Terms strictest_terms(const View& view, Pattern pattern);

// The GPUs in order, at a nominal speed.
Graph fallback(const View& view, Terms terms);

// Never empty, except for NVLS.
Graph search(const View& view, Pattern pattern, ChannelRange range);

}  // namespace ringside::topology
