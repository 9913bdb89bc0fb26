#include "categories.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "base/text.h"

namespace ringside::rocprofsys {
namespace {

// Several of their categories can map to one of ours. The first such entry stands for them all.
constexpr auto kCategories = std::to_array<Equivalent>({
    {"host", "host"},
    {"user", "user"},
    {"causal", "user"},
    {"python", "python"},
    {"timer_sampling", "running blocked"},
    {"mpi", "mpi"},
    {"rocm_ompt_api", "openmp"},
    {"ompt", "openmp"},
    {"kokkos", "kokkos"},
    {"pthread", "locks"},
    {"rccl", "collectives"},
    {"comm_data", "collectives"},
    {"rocm_rccl_api", "api"},
    {"rocm_marker_api", "roctx nvtx"},
    {"rocm", "gpu"},
    {"rocm_hip_api", "gpu"},
    {"rocm_hip_stream", "gpu"},
    {"rocm_kernel_dispatch", "gpu"},
    {"rocm_memory_copy", "gpu"},
    {"rocm_memory_allocate", "gpu"},
    {"amd_smi", "devices"},
    {"device_busy_gfx", "devices"},
    {"device_busy_umc", "devices"},
    {"device_gfx_clock", "devices"},
    {"device_mem_clock", "devices"},
    {"device_temp", "devices"},
    {"device_power", "devices"},
    {"device_memory_usage", "devices"},
    {"cpu_frequency", "cpu-frequency"},
    {"process_sampling", "processes network infiniband"},
    {"process_page_fault", "processes network infiniband"},
    {"process_physical_memory", "processes network infiniband"},
    {"process_virtual_memory", "processes network infiniband"},
    {"process_memory_hwm", "processes network infiniband"},
    {"process_context_switch", "processes network infiniband"},
    {"process_user_cpu_time", "processes network infiniband"},
    {"process_kernel_cpu_time", "processes network infiniband"},
    {"thread_hardware_counter", "counters"},
});

constexpr auto kDomains = std::to_array<Equivalent>({
    {"hip_api", "gpu"},
    {"hip_runtime_api", "gpu"},
    {"kernel_dispatch", "gpu"},
    {"memory_copy", "gpu"},
    {"memory_allocation", "gpu"},
    {"marker_api", "roctx nvtx"},
    {"marker_core_range_api", "roctx nvtx"},
    {"roctx", "roctx nvtx"},
    // USE_RCCLP decides.
    {"rccl_api", ""},
    // USE_OMPT decides.
    {"ompt", ""},
});

constexpr auto kCounters = std::to_array<Equivalent>({
    {"PAPI_TOT_CYC", "cycles"},
    {"PAPI_TOT_INS", "instructions"},
    {"PAPI_L3_TCA", "cache-references"},
    {"PAPI_L3_TCM", "cache-misses"},
    {"PAPI_BR_INS", "branches"},
    {"PAPI_BR_MSP", "branch-misses"},
    {"perf::PERF_COUNT_HW_CPU_CYCLES", "cycles"},
    {"perf::PERF_COUNT_HW_INSTRUCTIONS", "instructions"},
    {"perf::PERF_COUNT_HW_CACHE_REFERENCES", "cache-references"},
    {"perf::PERF_COUNT_HW_CACHE_MISSES", "cache-misses"},
    {"perf::PERF_COUNT_HW_BRANCH_INSTRUCTIONS", "branches"},
    {"perf::PERF_COUNT_HW_BRANCH_MISSES", "branch-misses"},
    {"perf::PERF_COUNT_SW_TASK_CLOCK", "task-clock"},
    {"perf::PERF_COUNT_SW_PAGE_FAULTS", "page-faults"},
    {"perf::PERF_COUNT_SW_PAGE_FAULTS_MIN", "minor-faults"},
    {"perf::PERF_COUNT_SW_PAGE_FAULTS_MAJ", "major-faults"},
});

Words their_names(std::span<const Equivalent> table) {
  Words names;
  for (const Equivalent& entry : table) names.emplace_back(entry.theirs);
  return names;
}

void leave_out(std::set<std::string>& left_out, std::string_view ours) {
  for (const std::string& name : split_at_any(ours, " ")) left_out.insert(name);
}

void keep_only(const Settings& settings, const std::string& name, std::span<const Equivalent> table,
               std::set<std::string>& left_out) {
  warn_unless_among(settings, name, their_names(table), "is not recorded");
  const Words listed = settings.list(name);
  for (const Equivalent& entry : table) {
    const auto is_listed = [&](const Equivalent& other) {
      return other.ours == entry.ours && contains(listed, other.theirs);
    };
    if (std::ranges::none_of(table, is_listed)) leave_out(left_out, entry.ours);
  }
}

void drop_categories(const Settings& settings, std::set<std::string>& left_out) {
  const std::string name = "DISABLE_CATEGORIES";
  warn_unless_among(settings, name, their_names(kCategories), "is never recorded");
  const Words listed = settings.list(name);
  for (const Equivalent& entry : kCategories) {
    if (!contains(listed, entry.theirs)) continue;
    const auto is_sibling = [&](const Equivalent& other) { return other.ours == entry.ours; };
    const Equivalent& head = *std::ranges::find_if(kCategories, is_sibling);
    if (contains(listed, head.theirs)) {
      leave_out(left_out, entry.ours);
    } else {
      settings.warn(
          name, fmt::format("{} can only be left out with all of {}", entry.theirs, head.theirs));
    }
  }
}

// Ringside reads the metrics of all CPUs or GPUs, or of none.
bool wants_any(const Settings& settings, const std::string& name) {
  const std::string value = lower_case(settings.text(name));
  if (value == "none" || value == "off") return false;
  if (value != "all" && value != "on") {
    settings.warn(name, fmt::format("choosing {} has no equivalent, so all are read", value));
  }
  return true;
}

// "perf::CACHE-MISSES" is "cache-misses".
std::string bare_counter(std::string_view name) {
  return lower_case(name.substr(lower_case(name).starts_with("perf::") ? 6 : 0));
}

}  // namespace

std::span<const Equivalent> category_equivalents() { return kCategories; }
std::span<const Equivalent> domain_equivalents() { return kDomains; }
std::span<const Equivalent> counter_equivalents() { return kCounters; }

void warn_unless_among(const Settings& settings, const std::string& name, const Words& words,
                       std::string_view consequence) {
  for (const std::string& word : settings.list(name)) {
    if (contains(words, word)) continue;
    settings.warn(name, fmt::format("{} has no equivalent, and {}{}", word, consequence,
                                    suggestion_for(word, words)));
  }
}

std::set<std::string> categories_left_out(const Settings& settings) {
  std::set<std::string> left_out;
  if (settings.has("ENABLE_CATEGORIES")) {
    keep_only(settings, "ENABLE_CATEGORIES", kCategories, left_out);
  }
  drop_categories(settings, left_out);
  keep_only(settings, "ROCM_DOMAINS", kDomains, left_out);
  warn_unless_among(
      settings, "AMD_SMI_METRICS",
      {"all", "none", "busy", "temp", "power", "mem_usage", "xgmi", "gfx_clock", "mem_clock"},
      "is not read");
  const auto unless = [&](bool is_wanted, std::string_view ours) {
    if (!is_wanted) leave_out(left_out, ours);
  };
  unless(settings.is_on("USE_MPIP"), "mpi");
  unless(settings.is_on("USE_OMPT"), "openmp");
  unless(settings.is_on("USE_KOKKOSP"), "kokkos");
  unless(settings.is_on("USE_RCCLP"), "collectives api");
  unless(settings.is_on("USE_ROCM"), "gpu roctx nvtx");
  unless(settings.is_on("USE_PROCESS_SAMPLING"),
         "processes network infiniband cpu-frequency devices");
  unless(settings.is_on("CPU_FREQ_ENABLED"), "processes network infiniband cpu-frequency");
  unless(wants_any(settings, "SAMPLING_CPUS"), "cpu-frequency");
  unless(wants_any(settings, "SAMPLING_GPUS") && settings.is_on("USE_AMD_SMI") &&
             !contains(settings.list("AMD_SMI_METRICS"), "none"),
         "devices");
  unless(settings.is_on("SAMPLING_REALTIME") || !settings.is_on("SAMPLING_CPUTIME"), "blocked");
  return left_out;
}

Words chosen_lock_kinds(const Settings& settings) {
  Words kinds;
  for (const auto& [theirs, ours] : {Equivalent{"LOCKS", "mutex"},
                                     {"RW_LOCKS", "rwlock"},
                                     {"SPIN_LOCKS", "spinlock"},
                                     {"BARRIERS", "barrier"},
                                     {"JOIN", "join"}}) {
    if (settings.is_on(fmt::format("TRACE_THREAD_{}", theirs))) kinds.emplace_back(ours);
  }
  return kinds;
}

Words chosen_counters(const Settings& settings) {
  constexpr std::size_t kMostCounters = 8;
  Words chosen;
  for (const std::string& word : split_at_any(settings.text("PAPI_EVENTS"), " ,;\t\n")) {
    // The interfaces' counters are among the node's metrics.
    if (word.starts_with("net:::")) continue;
    const auto is_meant = [&](const Equivalent& counter) {
      return bare_counter(word) == bare_counter(counter.theirs) ||
             bare_counter(word) == counter.ours;
    };
    const auto* counter = std::ranges::find_if(kCounters, is_meant);
    if (counter == kCounters.end()) {
      settings.warn("PAPI_EVENTS", word + " has no equivalent, and is not counted");
    } else if (chosen.size() == kMostCounters) {
      settings.warn("PAPI_EVENTS", word + " is not counted, since there can be only eight");
    } else if (!contains(chosen, counter->ours)) {
      chosen.emplace_back(counter->ours);
    }
  }
  return chosen;
}

}  // namespace ringside::rocprofsys
