// How the back ends for OpenMP, Kokkos and locks record: through the host probe, which is
// preloaded.
#pragma once

#include "abi/event_buffer.h"
#include "probe/host_probe.h"

namespace ringside::probe {

// A region is named by all three together. The agent turns the site into a function and a line.
struct RegionLabel {
  // A literal.
  const char* prefix = "";
  const char* text = nullptr;
  // A return address.
  const void* site = nullptr;
};

// The functions without a comment are those of host/markers.h.
struct MarkerSink {
  const ProbeSettings& (*settings)();
  // Call this before the first site, which can then be named even if the process ends at once.
  void (*send_memory_map)();
  // `ticks` may lie in the past, if the thread has recorded nothing since.
  void (*begin_region)(std::uint8_t nesting, const RegionLabel& label, std::uint64_t ticks);
  void (*end_region)(std::uint8_t nesting, std::uint64_t ticks);
  void (*annotate)(std::uint8_t nesting, const char* key, buffer::AnnotationType type,
                   std::uint64_t value, const char* text);
  void (*mark)(std::uint8_t nesting, const char* name);
  std::uint64_t (*begin_range)(std::uint8_t nesting, const char* name);
  void (*end_range)(std::uint8_t nesting, std::uint64_t id);
  void (*set_counter)(const char* name, double value);
};

// Null if the host probe has not been preloaded.
inline const MarkerSink* find_marker_sink() {
  return find_table<MarkerSink>("ringside_internal_marker_sink");
}

}  // namespace ringside::probe
