// --selected-regions: the process is paused unless one of those regions is open on some thread.
#pragma once

#include "probe/host/markers.h"

namespace ringside::host {

// True until the settings have been read, and from then on only with a selection.
extern bool may_select_regions;  // NOLINT(bugprone-dynamic-static-initializers): it is constant.

// Pauses the process if there is a selection.
void start_selection();

// Call these before the region or range begins, and after it has ended.
void note_begin_of_region(std::uint8_t nesting, const char* name);
void note_end_of_region(std::uint8_t nesting, int depth);
// Returns whether it is selected. If so, its end must call `leave_selected`.
bool enter_if_selected(const char* name);
void leave_selected();

// A pause that the program asks for. With a selection, it lasts only while such a region is open.
void pause_by_program(bool paused);

// begin_region and end_region, for the APIs whose regions can be selected.
[[gnu::always_inline]] inline int begin_selectable_region(std::uint8_t nesting, const char* name) {
  if (shared::load(may_select_regions)) [[unlikely]] {
    note_begin_of_region(nesting, name);
  }
  return begin_region(nesting, name);
}

[[gnu::always_inline]] inline int end_selectable_region(std::uint8_t nesting) {
  const int depth = end_region(nesting);
  if (shared::load(may_select_regions)) [[unlikely]] {
    note_end_of_region(nesting, depth);
  }
  return depth;
}

}  // namespace ringside::host
