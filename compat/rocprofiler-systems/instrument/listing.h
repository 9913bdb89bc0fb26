#pragma once

#include "base/files.h"
#include "flags.h"

namespace ringside::rocprofsys {

// Prints and writes the lists that the flags ask for, as `ringside functions` gives them. Their
// folder is named after `output`.
void list_functions(const InstrumentFlags& flags, const FunctionChoice& choice, const Path& file,
                    const Path& output);

}  // namespace ringside::rocprofsys
