// A dispatch has only its kernel's id. Any thread may call these, and they take no lock of ours, so
// a forked child can too.
#pragma once

#include <cstdint>

namespace ringside::rocprofiler {

// Keeps a copy for good, since a kernel may be reported after its code is unloaded.
void remember_kernel(std::uint64_t id, const char* symbol);

const char* name_of_kernel(std::uint64_t id);

}  // namespace ringside::rocprofiler
