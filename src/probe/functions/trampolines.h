#pragma once

#include "probe/functions/thunks.h"
#include "probe/hooks/module.h"

namespace ringside::functions {

// No thread may be running in the module. The patches and names must last for ever.
void apply_patches(const probe::Module& module, std::span<const Patch> patches, const char* names,
                   std::span<PatchResult> results);

const probe::SampleRestorer* sample_restorer();

}  // namespace ringside::functions
