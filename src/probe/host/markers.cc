#include "probe/host/markers.h"

#include <link.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <sys/prctl.h>

#include <algorithm>

#include "base/machine.h"
#include "probe/host/causal.h"
#include "probe/host/lifecycle.h"
#include "probe/host/selection.h"

namespace ringside::host {

[[gnu::tls_model("initial-exec")]] constinit thread_local ThreadMarkers thread_markers{};

namespace {

// A library's literals do not count: it can be unloaded, and another take its place.
bool is_literal_of_program(const char* text) {
  const std::uintptr_t table = getauxval(AT_PHDR);
  const auto* segments = reinterpret_cast<const ElfW(Phdr)*>(table);
  // The table's own entry comes first, and shows where the program was loaded.
  if (segments == nullptr || segments[0].p_type != PT_PHDR) return false;
  const std::uintptr_t address =
      reinterpret_cast<std::uintptr_t>(text) - (table - segments[0].p_vaddr);
  return std::any_of(segments, segments + getauxval(AT_PHNUM), [&](const ElfW(Phdr) & segment) {
    return segment.p_type == PT_LOAD && (segment.p_flags & PF_W) == 0 &&
           address - segment.p_vaddr < segment.p_memsz;
  });
}

// A range's id holds the pid of the process that recorded its beginning, if any did.
constexpr int kRangeOwnerShift = 40;
constexpr std::uint64_t kSelectedRange = std::uint64_t{1} << (kRangeOwnerShift - 1);

bool records(std::uint8_t nesting) {
  return !is_paused() && settings().categories.has(buffer::category_of(nesting));
}

void drop_marker_stream() {
  if (thread_markers.out != nullptr) munmap(thread_markers.out, sizeof(MarkerStream));
  thread_markers.out = nullptr;
  for (ThreadMarkers::Depths& depths : thread_markers.depths) depths.recorded = 0;
}

}  // namespace

MarkerStream* marker_stream() {
  ThreadMarkers& self = thread_markers;
  if (self.out != nullptr && self.out->stream.has_begun()) return self.out;
  const SyscallGuard guard;
  watch_thread();
  if (open_buffer() == nullptr) return nullptr;
  if (self.out == nullptr) {
    self.out = static_cast<MarkerStream*>(map_private_memory(sizeof(MarkerStream)));
  }
  return self.out;
}

std::string_view cut_text(const char* text) {
  return text != nullptr ? std::string_view(text, strnlen(text, buffer::kLongestText)) : "";
}

bool write_marker(buffer::Kind kind, std::uint8_t detail, std::string_view first,
                  std::string_view second, std::string_view third) {
  MarkerStream* out = marker_stream();
  if (out != nullptr && out->stream.write(kind, detail, processor::ticks(), first, second, third)) {
    return true;
  }
  count_lost_event();
  return false;
}

bool define_name(std::uint8_t nesting, std::uint8_t slot, const char* name) {
  const std::string_view text = cut_text(name);
  if (!records(nesting) ||
      !write_marker(buffer::Kind::kName, slot, bytes_of(std::uint64_t{nesting}), text)) {
    return false;
  }
  NameSlot& known = thread_markers.out->names[slot];
  known.literal = is_literal_of_program(name) ? name : nullptr;
  assign_text(known.text, text);
  known.tag = text.size() < known.text.size() ? nesting + 1 : 0;
  return true;
}

void count_lost_event() {
  if (buffer::Header* header = own_buffer()) shared::claim(header->lost_events);
}

void note_stray_end(std::uint8_t nesting) {
  if (records(nesting)) write_marker(buffer::Kind::kStrayEnd, nesting, {});
}

int begin_vendor_region(std::uint8_t nesting, const char* name) {
  const char* details = name != nullptr ? std::strstr(name, ", seq = ") : nullptr;
  if (details == nullptr && name != nullptr) details = std::strstr(name, ", op_id = ");
  if (details == nullptr) return begin_selectable_region(nesting, name);
  std::array<char, 256> plain;
  assign_text(plain, {name, details});
  const int depth = begin_selectable_region(nesting, plain.data());
  annotate(nesting, "details", buffer::AnnotationType::kText, 0, details + 2);
  return depth;
}

std::uint64_t begin_range(std::uint8_t nesting, const char* name) {
  static std::uint64_t last_id = 0;
  const std::uint64_t serial =
      shared::claim(last_id) | (enter_if_selected(name) ? kSelectedRange : 0);
  if (!records(nesting)) return serial;
  const std::uint64_t id = static_cast<std::uint64_t>(getpid()) << kRangeOwnerShift | serial;
  return write_marker(buffer::Kind::kRangeBegin, nesting, bytes_of(id), cut_text(name)) ? id
                                                                                        : serial;
}

void end_range(std::uint8_t nesting, std::uint64_t id) {
  if (id >> kRangeOwnerShift == static_cast<std::uint64_t>(getpid())) {
    write_marker(buffer::Kind::kRangeEnd, nesting, bytes_of(id));
  }
  if ((id & kSelectedRange) != 0) leave_selected();
}

void mark(std::uint8_t nesting, const char* name) {
  if (!records(nesting)) return;
  if (settings().is_causal) return visit_progress_point(name);
  write_marker(buffer::Kind::kMark, nesting, cut_text(name));
}

void set_counter(const char* name, double value) {
  if (records(buffer::kUserNesting)) {
    write_marker(buffer::Kind::kCounter, 0, bytes_of(value), cut_text(name));
  }
}

void annotate(std::uint8_t nesting, const char* key, buffer::AnnotationType type,
              std::uint64_t value, const char* text) {
  const ThreadMarkers::Depths& depths = thread_markers.depths[nesting];
  if (depths.open == 0 || depths.open > depths.recorded) return;
  const std::string_view name = cut_text(key);
  const buffer::Annotation annotation{value, nesting, static_cast<std::uint16_t>(depths.open - 1),
                                      static_cast<std::uint32_t>(name.size())};
  write_marker(buffer::Kind::kAnnotation, static_cast<std::uint8_t>(type), bytes_of(annotation),
               name, cut_text(text));
}

void name_thread(const char* name) { write_marker(buffer::Kind::kThreadName, 0, cut_text(name)); }

void set_process_paused(bool paused) {
  // GPU activity and calls take other ways, so the agent must know when each pause was. This comes
  // first, since it may open the buffer, which notes the state before.
  write_marker(buffer::Kind::kProcessPaused, paused ? 1 : 0, {});
  shared::store(process_is_paused, paused);
  if (buffer::Header* header = own_buffer()) shared::store(header->paused, paused ? 1 : 0);
}

void set_thread_paused(bool paused) {
  thread_markers.paused = paused;
  // The agent samples blocked threads, so it must know.
  write_marker(buffer::Kind::kThreadPaused, paused ? 1 : 0, {});
}

void note_proxy_stage(const buffer::ProxyStage& stage) {
  if (!is_paused()) write_marker(buffer::Kind::kProxyStage, 0, bytes_of(stage));
}

void end_thread_markers() {
  if (thread_markers.out == nullptr) return;
  std::array<char, 16> name{};
  prctl(PR_GET_NAME, name.data());
  thread_markers.out->stream.end(text_of(name));
  drop_marker_stream();
}

void forget_parents_markers() { drop_marker_stream(); }

}  // namespace ringside::host
