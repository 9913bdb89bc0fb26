// How the wrappers of locks and sleeps keep a thread's pauses in step, through the host probe. The
// functions are those of host/causal.h.
#pragma once

#include "abi/causal.h"
#include "probe/host_probe.h"

namespace ringside::probe {

struct CausalHooks {
  void (*pause_as_owed)();
  Nanoseconds (*begin_wait)();
  void (*end_wait)(Nanoseconds began, bool was_woken);
  causal::ProgressPoint* (*find_point)(const char* name);
};

// Null without --causal.
inline const CausalHooks* find_causal_hooks() {
  return find_table<CausalHooks>("ringside_internal_causal_hooks");
}

}  // namespace ringside::probe
