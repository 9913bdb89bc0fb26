// Kokkos's profiling interface (Kokkos_Profiling_C_Interface.h), as regions of the calling thread.
#include <cstdio>
#include <functional>

#include "abi/shared_memory.h"
#include "base/machine.h"
#include "base/types/runtimes.h"
#include "probe/marker_sink.h"

namespace ringside::kokkos {

struct SpaceHandle {
  std::array<char, 64> name;
};

struct ToolSettings {
  bool requires_global_fencing;
};

namespace {

using buffer::AnnotationType;
using buffer::kKokkosNesting;

const probe::MarkerSink* const sink = probe::find_marker_sink();

void begin(const char* prefix, const char* label) {
  if (sink != nullptr) sink->begin_region(kKokkosNesting, {prefix, label}, processor::ticks());
}

void end() {
  if (sink != nullptr) sink->end_region(kKokkosNesting, processor::ticks());
}

// Sections need not nest. An id is a place here, or else that of a section which is not recorded.
struct Section {
  std::array<char, 116> name;
  std::uint32_t users;
  std::uint64_t range;
};
std::array<Section, 1024> sections;

std::uint32_t take_section(const char* name) {
  decltype(Section::name) kept{};
  assign_text(kept, name);
  for (std::uint32_t id = 0; id < sections.size(); ++id) {
    if (shared::load(sections[id].users) != 0 || !shared::replace(sections[id].users, 0U, 1U)) {
      continue;
    }
    sections[id].name = kept;
    return id;
  }
  // A program that never destroys its sections makes the same ones again and again.
  auto* same = std::ranges::find(sections, kept, &Section::name);
  if (same != sections.end()) shared::claim(same->users);
  return static_cast<std::uint32_t>(same - sections.begin());
}

struct SpaceUse {
  std::uint64_t name_hash;
  std::int64_t bytes;
};
std::array<SpaceUse, 16> spaces;

void count_memory(const SpaceHandle& space, std::int64_t change) {
  if (sink == nullptr) return;
  const std::uint64_t hash = std::hash<std::string_view>()(text_of(space.name)) | 1;
  for (SpaceUse& use : spaces) {
    if (shared::load(use.name_hash) == 0) shared::replace(use.name_hash, std::uint64_t{0}, hash);
    if (shared::load(use.name_hash) != hash) continue;
    std::array<char, 96> name;
    std::snprintf(name.data(), name.size(), "bytes in Kokkos's %.63s space", space.name.data());
    return sink->set_counter(name.data(), static_cast<double>(shared::claim(use.bytes, change)));
  }
}

}  // namespace

#pragma GCC visibility push(default)
extern "C" {

// Kokkos would otherwise wait for the GPU before and after every kernel.
void kokkosp_request_tool_settings(std::uint32_t /*version*/, ToolSettings* settings) {
  settings->requires_global_fencing = false;
}

void kokkosp_begin_parallel_for(const char* name, std::uint32_t /*device*/, std::uint64_t* /*id*/) {
  begin(region_prefix::kKokkosFor, name);
}
void kokkosp_begin_parallel_reduce(const char* name, std::uint32_t /*device*/,
                                   std::uint64_t* /*id*/) {
  begin(region_prefix::kKokkosReduce, name);
}
void kokkosp_begin_parallel_scan(const char* name, std::uint32_t /*device*/,
                                 std::uint64_t* /*id*/) {
  begin(region_prefix::kKokkosScan, name);
}
void kokkosp_begin_fence(const char* name, std::uint32_t /*device*/, std::uint64_t* /*id*/) {
  begin("fence ", name);
}
void kokkosp_end_parallel_for(std::uint64_t /*id*/) { end(); }
void kokkosp_end_parallel_reduce(std::uint64_t /*id*/) { end(); }
void kokkosp_end_parallel_scan(std::uint64_t /*id*/) { end(); }
void kokkosp_end_fence(std::uint64_t /*id*/) { end(); }

void kokkosp_push_profile_region(const char* name) { begin("", name); }
void kokkosp_pop_profile_region() { end(); }

void kokkosp_begin_deep_copy(SpaceHandle to_space, const char* to, const void* /*to_address*/,
                             SpaceHandle from_space, const char* from, const void* /*from_address*/,
                             std::uint64_t bytes) {
  if (sink == nullptr) return;
  std::array<char, 264> label;
  std::snprintf(label.data(), label.size(), "%.60s (%.63s) to %.60s (%.63s)",
                *from != '\0' ? from : "unnamed", from_space.name.data(),
                *to != '\0' ? to : "unnamed", to_space.name.data());
  begin(region_prefix::kKokkosCopy, label.data());
  sink->annotate(kKokkosNesting, annotation_key::kBytes, AnnotationType::kInteger, bytes, nullptr);
}
void kokkosp_end_deep_copy() { end(); }

void kokkosp_allocate_data(SpaceHandle space, const char* /*name*/, const void* /*address*/,
                           std::uint64_t bytes) {
  count_memory(space, static_cast<std::int64_t>(bytes));
}
void kokkosp_deallocate_data(SpaceHandle space, const char* /*name*/, const void* /*address*/,
                             std::uint64_t bytes) {
  count_memory(space, -static_cast<std::int64_t>(bytes));
}

void kokkosp_create_profile_section(const char* name, std::uint32_t* id) {
  *id = take_section(name);
}
void kokkosp_destroy_profile_section(std::uint32_t id) {
  if (id < sections.size()) __atomic_sub_fetch(&sections[id].users, 1, __ATOMIC_RELEASE);
}
void kokkosp_start_profile_section(std::uint32_t id) {
  if (sink == nullptr || id >= sections.size()) return;
  sections[id].range = sink->begin_range(kKokkosNesting, sections[id].name.data());
}
void kokkosp_stop_profile_section(std::uint32_t id) {
  if (sink == nullptr || id >= sections.size()) return;
  sink->end_range(kKokkosNesting, std::exchange(sections[id].range, 0));
}

void kokkosp_profile_event(const char* name) {
  if (sink != nullptr) sink->mark(kKokkosNesting, name);
}
}
#pragma GCC visibility pop

}  // namespace ringside::kokkos
