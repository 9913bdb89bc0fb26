#include "probe/marker_sink.h"

#include <functional>

#include "base/hash.h"
#include "probe/host/lifecycle.h"
#include "probe/host/markers.h"

namespace ringside::host {
namespace {

// A slot with this bit in its tag holds a label's hash in place of an address.
constexpr std::uint8_t kHashedTag = 0x80;

void begin_labelled_region(std::uint8_t nesting, const probe::RegionLabel& label,
                           std::uint64_t ticks) {
  const std::uint32_t depth = thread_markers.depths[nesting].open++;
  if (is_paused()) return;
  const std::string_view text = cut_text(label.text);
  const auto site = reinterpret_cast<std::uintptr_t>(label.site);
  const std::uint64_t hash =
      hash_pair(reinterpret_cast<std::uintptr_t>(label.prefix),
                text.empty() ? site : site ^ std::hash<std::string_view>()(text));
  const auto slot = static_cast<std::uint8_t>(hash >> 56);
  const auto* key = reinterpret_cast<const char*>(hash);
  const auto tag = static_cast<std::uint8_t>(kHashedTag | nesting);
  MarkerStream* out = marker_stream();
  if (out == nullptr) return count_lost_event();
  if (NameSlot& known = out->names[slot]; known.tag != tag || known.literal != key) {
    if (!out->stream.write(buffer::Kind::kName, slot, ticks,
                           bytes_of(buffer::name_word(nesting, site)), label.prefix, text)) {
      return count_lost_event();
    }
    known.tag = tag;
    known.literal = key;
  }
  write_begin(nesting, slot, depth, ticks);
}

constexpr probe::MarkerSink kMarkerSink = {
    settings,
    [] {
      const SyscallGuard guard;
      send_memory_map();
    },
    begin_labelled_region,
    [](std::uint8_t nesting, std::uint64_t ticks) { end_region(nesting, ticks); },
    annotate,
    mark,
    begin_range,
    end_range,
    set_counter};

}  // namespace
}  // namespace ringside::host

extern "C" [[gnu::visibility("default")]] const ringside::probe::MarkerSink*
ringside_internal_marker_sink() {
  return &ringside::host::kMarkerSink;
}
