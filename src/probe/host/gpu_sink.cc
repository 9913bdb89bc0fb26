#include "probe/host/gpu_sink.h"

#include <functional>
#include <optional>

#include "probe/gpu/activity.h"
#include "probe/host/flusher.h"
#include "probe/host/markers.h"

namespace ringside::host {
namespace {

Nanoseconds forked_at = 0;

// Returns the name's slot, or nothing if there was no room.
std::optional<std::uint64_t> send_gpu_name(MarkerStream& out, const char* name) {
  std::string_view rest(name, strnlen(name, buffer::kLongestGpuName));
  const std::uint64_t hash = std::hash<std::string_view>()(rest);
  const std::uint64_t slot = hash % buffer::kGpuNameSlots;
  if (out.gpu_name_hashes[slot] == hash) return slot;
  out.gpu_name_hashes[slot] = 0;
  for (std::uint8_t mark = buffer::kFirstPiece; mark != 0 || !rest.empty(); mark = 0) {
    const std::string_view piece = rest.substr(0, buffer::kLargestPayload - sizeof slot);
    if (!out.stream.write(buffer::Kind::kGpuName, mark, processor::ticks(), bytes_of(slot),
                          piece)) {
      return std::nullopt;
    }
    rest.remove_prefix(piece.size());
  }
  out.gpu_name_hashes[slot] = hash;
  return slot;
}

void add_gpu_activity(const gpu::Activity& activity, const char* name) {
  if (activity.begin < forked_at) return;
  MarkerStream* out = marker_stream();
  if (out == nullptr) return count_lost_event();
  const auto slot = name != nullptr ? send_gpu_name(*out, name) : buffer::kGpuNameSlots;
  if (!slot) return count_lost_event();
  write_marker(buffer::Kind::kGpuActivity, 0, bytes_of(*slot), bytes_of(activity));
}

void add_gpu_counter(const gpu::CounterReading& reading, const char* kernel, const char* counter) {
  if (reading.launched < forked_at) return;
  MarkerStream* out = marker_stream();
  const auto slot = out != nullptr ? send_gpu_name(*out, kernel) : std::nullopt;
  if (!slot) return count_lost_event();
  write_marker(buffer::Kind::kGpuCounter, 0, bytes_of(*slot), bytes_of(reading), cut_text(counter));
}

void count_dropped_activities(std::uint64_t count) {
  if (count > 0) write_marker(buffer::Kind::kGpuDropped, 0, bytes_of(count));
}

void add_gpu_note(const char* text, bool is_urgent) {
  write_marker(buffer::Kind::kGpuNote, is_urgent ? 1 : 0, cut_text(text));
}

constexpr gpu::ActivitySink kActivitySink = {add_gpu_activity, add_gpu_counter,
                                             count_dropped_activities, add_gpu_note, keep_flushing};

}  // namespace

void forget_parents_gpu_activity() {
  forked_at = monotonic_now();
  forget_parents_flushers();
}

}  // namespace ringside::host

extern "C" [[gnu::visibility("default")]] const ringside::gpu::ActivitySink*
ringside_internal_activity_sink() {
  namespace host = ringside::host;
  return host::settings().traces_gpu() ? &host::kActivitySink : nullptr;
}
