// The settings of rocprofiler-systems 1.2, without their prefix ROCPROFSYS_.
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

// What a profile measures, in seconds.
struct Component {
  const char* name;
  const char* title;
};

inline constexpr auto kComponents = std::to_array<Component>({
    {"wall_clock", "Elapsed time in regions and calls"},
    {"sampling_wall_clock", "Elapsed time, by samples"},
    {"sampling_cpu_clock", "CPU time, by samples"},
});

const std::vector<Setting>& all_settings();

// Null if there is none. A former name gives the present setting.
const Setting* find_setting(std::string_view name);

}  // namespace ringside::rocprofsys
