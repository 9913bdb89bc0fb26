#include "probe/host/selection.h"

#include <atomic>

#include "base/environment.h"
#include "base/machine.h"

namespace ringside::host {

bool may_select_regions = true;

namespace {

// A copy, since programs clear their environment.
std::array<char, kLongestRegionSelection + 1> selected_names;

// Twice the number of open selected regions, plus 1 while the program has paused within them.
std::atomic<std::uint64_t> selection_state = 0;
constexpr std::uint64_t kPausedByProgram = 1;
constexpr std::uint64_t kOneRegion = 2;

// By nesting: the depth of the thread's outermost selected region plus one, or 0.
[[gnu::tls_model("initial-exec")]] constinit thread_local std::array<int, buffer::kNestings>
    selected_depths{};

bool is_selected(std::string_view name) {
  std::string_view rest = text_of(selected_names);
  for (std::size_t end = 0; (end = rest.find(',')) != std::string_view::npos;
       rest.remove_prefix(end + 1)) {
    if (std::string_view(rest.data(), end) == name) return true;
  }
  return false;
}

bool selection_pauses(std::uint64_t state) {
  return state < kOneRegion || (state & kPausedByProgram) != 0;
}

template <class Change>
void change_selection(Change change) {
  std::uint64_t before = selection_state;
  while (!selection_state.compare_exchange_weak(before, change(before))) {
  }
  if (selection_pauses(before) == selection_pauses(change(before))) return;
  // Two threads' changes can overtake each other, so each goes on until the latest is in force.
  bool paused = false;
  do {
    paused = selection_pauses(selection_state);
    set_process_paused(paused);
  } while (paused != selection_pauses(selection_state.fetch_add(0)));
}

}  // namespace

void start_selection() {
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  pthread_once(&once, [] {
    const std::string_view names = variable(kSelectedRegionsVariable);
    assign_text(selected_names, names);
    if (names.empty()) return shared::store(may_select_regions, false);
    shared::store(process_is_paused, true);
    set_process_paused(true);
  });
}

bool enter_if_selected(const char* name) {
  if (!shared::load(may_select_regions)) return false;
  start_selection();
  if (name == nullptr || !is_selected(name)) return false;
  change_selection([](std::uint64_t state) { return state + kOneRegion; });
  return true;
}

void leave_selected() {
  change_selection(
      [](std::uint64_t state) { return state < 2 * kOneRegion ? 0 : state - kOneRegion; });
}

void note_begin_of_region(std::uint8_t nesting, const char* name) {
  if (selected_depths[nesting] == 0 && enter_if_selected(name)) {
    selected_depths[nesting] = static_cast<int>(thread_markers.depths[nesting].open) + 1;
  }
}

void note_end_of_region(std::uint8_t nesting, int depth) {
  if (depth < 0 || selected_depths[nesting] != depth + 1) return;
  selected_depths[nesting] = 0;
  leave_selected();
}

void pause_by_program(bool paused) {
  start_selection();
  if (!shared::load(may_select_regions)) return set_process_paused(paused);
  change_selection([&](std::uint64_t state) {
    return state < kOneRegion ? 0 : (state & ~kPausedByProgram) | (paused ? kPausedByProgram : 0);
  });
}

}  // namespace ringside::host
