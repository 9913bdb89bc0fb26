// Under `--trace`, the profiler plugin records each proxy step through the host probe.
#pragma once

#include "abi/event_buffer.h"

namespace ringside::probe {

using StepTracer = void (*)(const buffer::ProxyStage& stage);

}  // namespace ringside::probe

// The host probe defines it. It returns null unless steps are wanted.
extern "C" [[gnu::weak, gnu::visibility("default")]] ringside::probe::StepTracer
ringside_internal_step_tracer();
