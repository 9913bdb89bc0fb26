// Regions, ranges, marks and counters, from whichever API.
#pragma once

#include <cstring>

#include "probe/host/host.h"
#include "probe/host/stream.h"

namespace ringside::host {

// A name is sent once, and then stands for its slot. Its address only chooses the slot: the text is
// compared each time, since programs reuse their buffers.
struct NameSlot {
  // The address, if the text there can never change; else null.
  const char* literal;
  // The name's nesting plus one, or 0 if the slot is not to be trusted.
  std::uint8_t tag;
  std::array<char, 63> text;
};

struct MarkerStream {
  Stream stream;
  std::array<NameSlot, 256> names;
  // The hash of the name that was last sent for each slot.
  std::array<std::uint64_t, buffer::kGpuNameSlots> gpu_name_hashes;
};

// The thread's part that a forked child inherits, apart from the stream.
struct ThreadMarkers {
  struct Depths {
    std::uint32_t open;
    // No region at this depth or deeper was recorded, so its end need not be.
    std::uint32_t recorded;
  };

  MarkerStream* out;
  bool paused;
  std::array<Depths, buffer::kNestings> depths;
};

// Any other TLS model may allocate at first use, and costs a call.
// NOLINTNEXTLINE(bugprone-dynamic-static-initializers): it is constant.
[[gnu::tls_model("initial-exec")]] extern constinit thread_local ThreadMarkers thread_markers;

inline bool is_paused() { return thread_markers.paused || shared::load(process_is_paused); }

// The thread's stream, begun if need be; null if it can have none.
MarkerStream* marker_stream();
// Counts the record as lost if there is no room.
bool write_marker(buffer::Kind kind, std::uint8_t detail, std::string_view first,
                  std::string_view second = {}, std::string_view third = {});
std::string_view cut_text(const char* text);
bool define_name(std::uint8_t nesting, std::uint8_t slot, const char* name);
void count_lost_event();
void note_stray_end(std::uint8_t nesting);

// The slot has the region's name.
[[gnu::always_inline]] inline void write_begin(std::uint8_t nesting, std::uint8_t slot,
                                               std::uint32_t depth, std::uint64_t ticks) {
  ThreadMarkers& self = thread_markers;
  if (depth <= buffer::Head::kLargestSize &&
      self.out->stream.write({buffer::Kind::kBegin, slot, depth, ticks})) [[likely]] {
    self.depths[nesting].recorded = depth + 1;
  } else {
    count_lost_event();
  }
}

// Returns the new region's depth, from 0.
[[gnu::always_inline]] inline int begin_region(std::uint8_t nesting, const char* name) {
  ThreadMarkers& self = thread_markers;
  const std::uint32_t depth = self.depths[nesting].open++;
  if (is_paused()) [[unlikely]] {
    return static_cast<int>(depth);
  }
  if (name == nullptr) name = "";
  const auto slot =
      static_cast<std::uint8_t>(reinterpret_cast<std::uintptr_t>(name) * 0x9e3779b97f4a7c15 >> 56);
  const bool known = self.out != nullptr && self.out->names[slot].tag == nesting + 1 &&
                     (self.out->names[slot].literal == name ||
                      std::strcmp(self.out->names[slot].text.data(), name) == 0);
  if (!known && !define_name(nesting, slot, name)) [[unlikely]] {
    return static_cast<int>(depth);
  }
  write_begin(nesting, slot, depth, processor::ticks());
  return static_cast<int>(depth);
}

// Returns the ended region's depth, or -1 if none was open. Without `ticks`, it ends now.
[[gnu::always_inline]] inline int end_region(std::uint8_t nesting, std::uint64_t ticks = 0) {
  ThreadMarkers& self = thread_markers;
  ThreadMarkers::Depths& depths = self.depths[nesting];
  if (depths.open == 0) [[unlikely]] {
    note_stray_end(nesting);
    return -1;
  }
  const std::uint32_t depth = --depths.open;
  if (depth < depths.recorded) [[likely]] {
    depths.recorded = depth;
    if (ticks == 0) ticks = processor::ticks();
    if (!self.out->stream.write({buffer::Kind::kEnd, nesting, depth, ticks})) count_lost_event();
  }
  return static_cast<int>(depth);
}

// begin_region for ROCTx and NVTX. PyTorch ends its names with serial numbers, which become an
// annotation, so that calls of one operator add up.
int begin_vendor_region(std::uint8_t nesting, const char* name);

// A range need not nest, and any thread may end it. Its id is never 0.
std::uint64_t begin_range(std::uint8_t nesting, const char* name);
void end_range(std::uint8_t nesting, std::uint64_t id);

void mark(std::uint8_t nesting, const char* name);
void set_counter(const char* name, double value);
// For the innermost open region of the nesting.
void annotate(std::uint8_t nesting, const char* key, buffer::AnnotationType type,
              std::uint64_t value, const char* text = nullptr);
void name_thread(const char* name);
void set_process_paused(bool paused);
void set_thread_paused(bool paused);

void note_proxy_stage(const buffer::ProxyStage& stage);

void end_thread_markers();
// In the child of a fork. The regions that are open stay the parent's.
void forget_parents_markers();

}  // namespace ringside::host
