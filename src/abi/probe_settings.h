// What `ringside run` tells the host probe, through one variable. It needs only the C runtime.
#pragma once

#include <array>
#include <cstdint>
#include <cstdlib>
#include <string_view>

#include "base/clock.h"
#include "base/perf_event.h"
#include "base/types/profile.h"

namespace ringside {

// The names of `--selected-regions`, each followed by a comma.
inline constexpr const char* kSelectedRegionsVariable = "RINGSIDE_HOST_PROBE_REGIONS";
inline constexpr std::size_t kLongestRegionSelection = 4096;

struct Categories {
  std::uint32_t bits = 0;

  static constexpr Categories all() { return {(1U << kCategoryNames.size()) - 1}; }
  bool has(Category category) const { return (bits >> static_cast<int>(category) & 1) != 0; }
  void remove(Category category) { bits &= ~(1U << static_cast<int>(category)); }
};

struct ProbeSettings {
  static constexpr std::size_t kMostCounters = 8;

  Categories categories;
  std::uint32_t buffer_blocks = 0;
  bool traces = false;
  bool traces_functions = false;
  SampleClock sample_clock = SampleClock::kNone;
  // 0 without `--sample`.
  Nanoseconds sample_period = 0;
  // A timer may count time in the kernel without its signal interrupting a system call.
  bool timers_are_deferred = false;
  // process_vm_readv is permitted.
  bool can_read_memory = false;
  // A bit for each LockKind; 0 without `--locks`.
  std::uint8_t lock_kinds = 0;
  bool is_causal = false;
  std::uint8_t counter_count = 0;
  std::array<PerfEvent, kMostCounters> counters{};

  // If false, only recent events are kept.
  bool keeps_whole_profile() const {
    return traces || traces_functions || sample_period != 0 || counter_count != 0 ||
           lock_kinds != 0;
  }
  bool traces_gpu() const { return traces && categories.has(Category::kGpu); }

  // The variable holds these as decimal numbers, with spaces between.
  static void fields(auto& settings, auto&& each) {
    each(settings.categories.bits);
    each(settings.buffer_blocks);
    each(settings.traces);
    each(settings.traces_functions);
    each(settings.sample_clock);
    each(settings.sample_period);
    each(settings.timers_are_deferred);
    each(settings.can_read_memory);
    each(settings.lock_kinds);
    each(settings.is_causal);
    each(settings.counter_count);
    for (std::size_t index = 0; index < settings.counter_count && index < kMostCounters; ++index) {
      each(settings.counters[index].type);
      each(settings.counters[index].config);
    }
  }

  static ProbeSettings parse(const char* text) {
    ProbeSettings settings;
    fields(settings, [&]<class Field>(Field& field) {
      field = static_cast<Field>(std::strtoull(text, const_cast<char**>(&text), 10));
    });
    return settings.counter_count <= kMostCounters ? settings : ProbeSettings();
  }
};

}  // namespace ringside
