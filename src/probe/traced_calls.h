// How the tracers of native and Python functions hand their calls to the host probe.
#pragma once

#include <cstdint>
#include <span>

#include "abi/event_buffer.h"

namespace ringside::probe {

struct TracedCall {
  // Lower than that of the calls it is within. For native code, where its return address lies.
  std::uintptr_t position;
  std::uint32_t name;
  // kFunctionNesting or kPythonNesting.
  std::uint8_t nesting;
  // It was entered by a jump, so it has the position of its caller and ends with it.
  bool is_tail_call = false;
};

enum class Entered : std::uint8_t {
  kYes,
  // It is counted, or paused, and its end is of no interest.
  kWithoutEnd,
  kNotReady,
};

// Makes a sample look as if no function had been patched. A signal handler calls these.
struct SampleRestorer {
  void (*registers)(buffer::Sample& sample);
  void (*stack)(std::span<std::uint64_t> words);
};

// A call whose end is missed ends when another begins or ends at or above its position.
struct CallRecorder {
  // The text must last for ever. Returns 0 if there are too many names, or the category is off.
  std::uint32_t (*define)(std::uint8_t nesting, const char* text);

  // These two change only general registers. If they fail, the next two do the work.
  Entered (*try_enter)(TracedCall call);
  bool (*try_leave)(std::uint8_t nesting, std::uintptr_t position);
  Entered (*enter)(TracedCall call);
  void (*leave)(std::uint8_t nesting, std::uintptr_t position);

  void (*leave_innermost)(std::uint8_t nesting);
  // For a call whose end cannot be seen.
  void (*count)(TracedCall call);
  void (*restore_samples_with)(const SampleRestorer* restorer);
};

inline constexpr const char* kCallRecorderSymbol = "ringside_internal_call_recorder";

}  // namespace ringside::probe
