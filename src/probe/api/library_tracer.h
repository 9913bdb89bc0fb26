#pragma once

#include "probe/api/tracer.h"

namespace ringside::probe {

void enter_library(const LibraryCall& call);
void leave_library(const LibraryCall& call, int result);

}  // namespace ringside::probe
