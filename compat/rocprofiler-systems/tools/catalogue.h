// The settings of rocprofiler-systems 1.10, without their prefix ROCPROFSYS_.
#pragma once

#include <array>
#include <string>
#include <string_view>
#include <vector>

namespace ringside::rocprofsys {

inline constexpr std::string_view kSettingPrefix = "ROCPROFSYS_";

enum class Type { kSwitch, kNumber, kText };

struct Setting {
  std::string name;
  Type type = Type::kText;
  // The default. For an unsupported setting, the value that asks for nothing and gets no warning.
  std::string usual = {};
  // For an unsupported setting, what to use instead, if anything.
  std::string description = {};
  bool is_supported = true;
};

// What a profile measures.
struct Component {
  const char* name;
  const char* title;
  const char* unit = "sec";
  // How many nanoseconds, bytes or events the unit is.
  double unit_value = 1e9;
  // For one that is measured per process: the metrics of `ringside report` that it adds up.
  const char* metrics = "";
};

// The clocks come first.
inline constexpr auto kComponents = std::to_array<Component>({
    {"wall_clock", "Elapsed time in regions and calls"},
    {"sampling_wall_clock", "Elapsed time, by samples"},
    {"sampling_cpu_clock", "CPU time, by samples"},
    {"trip_count", "Visits to regions and calls", "", 1},
    {"cpu_clock", "CPU time of each process", "sec", 1e9,
     "CPU time in user code,CPU time in the kernel"},
    {"user_clock", "CPU time of each process in user code", "sec", 1e9, "CPU time in user code"},
    {"system_clock", "CPU time of each process in the kernel", "sec", 1e9,
     "CPU time in the kernel"},
    {"peak_rss", "Most resident memory of each process", "MB", 1e6, "resident memory"},
    {"page_rss", "Most resident memory of each process", "MB", 1e6, "resident memory"},
    {"virtual_memory", "Most virtual memory of each process", "MB", 1e6, "virtual memory"},
    {"num_minor_page_faults", "Minor faults of each process", "", 1, "minor faults"},
    {"num_major_page_faults", "Major faults of each process", "", 1, "major faults"},
    {"voluntary_context_switch", "Voluntary context switches of each process", "", 1,
     "voluntary context switches"},
    {"priority_context_switch", "Forced context switches of each process", "", 1,
     "forced context switches"},
    {"read_char", "Bytes that each process read", "MB", 1e6, "read"},
    {"written_char", "Bytes that each process wrote", "MB", 1e6, "written"},
    {"read_bytes", "Bytes that each process read from storage", "MB", 1e6, "read from storage"},
    {"written_bytes", "Bytes that each process wrote to storage", "MB", 1e6, "written to storage"},
});

const std::vector<Setting>& all_settings();

// Null if there is none. A former name gives the present setting.
const Setting* find_setting(std::string_view name);

}  // namespace ringside::rocprofsys
