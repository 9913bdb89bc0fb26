// What the stand-in for NCCL needs of the stand-in for the GPU.
#pragma once

#include <functional>
#include <vector>

namespace standin {

struct Stream;

// As the library does: the first stream waits for the others, and for the earlier work that has the
// same `order`. The others then wait for it. A capture gets a node that records an event too,
// unless graphs are not to be mixed with other calls.
void launch_in_order(const std::vector<Stream*>& streams, const void* order,
                     const std::function<void()>& work);

// Waits for the work with that `order`, and for the graphs that hold any to be destroyed.
void wait_until_unused(const void* order);

}  // namespace standin
