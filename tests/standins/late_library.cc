// A library that a job loads after its start. Only `enter_library` is among its dynamic symbols.
#include "standins/burn.h"

[[gnu::noinline]] static void HIDDEN_FUNCTION(ringside::Nanoseconds time) { burn(time); }

extern "C" void enter_library(ringside::Nanoseconds time) {
  HIDDEN_FUNCTION(time);
  keep_frame();
}
