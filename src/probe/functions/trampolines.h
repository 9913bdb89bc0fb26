#pragma once

#include "abi/patch_message.h"
#include "probe/functions/thunks.h"
#include "probe/hooks/module.h"

namespace ringside::functions {

// No thread may be running in the module. The patches and names must last for ever.
void apply_patches(const probe::Module& module, const FileVersion& file,
                   std::span<const Patch> patches, const char* names,
                   std::span<PatchResult> results);

// For a file that was patched, unloaded and now loaded again. A program may do that without end, so
// its trampolines are used again. False if it has none within reach.
bool apply_patches_again(const probe::Module& module, const FileVersion& file);

const probe::SampleRestorer* sample_restorer();

}  // namespace ringside::functions
