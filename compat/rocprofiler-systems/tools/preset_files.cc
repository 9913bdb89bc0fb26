#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

#include "base/files.h"
#include "base/text.h"
#include "presets.h"
#include "settings_json.h"

namespace ringside::rocprofsys {
namespace {

// Where each setting is, as a JSON pointer. At a * is a list, as {"WORD": {"enabled": true}, ...}.
constexpr auto kPresetKeys = std::to_array<std::pair<std::string_view, const char*>>({
    {"/tracing/enabled", "TRACE"},
    {"/tracing/buffer_size_kb/value", "PERFETTO_BUFFER_SIZE_KB"},
    {"/tracing/fill_policy/value", "PERFETTO_FILL_POLICY"},
    {"/tracing/region/value", "SELECTED_REGIONS"},
    {"/profiling/enabled", "PROFILE"},
    {"/profiling/flat_profile/enabled", "FLAT_PROFILE"},
    {"/sampling/enabled", "USE_SAMPLING"},
    {"/sampling/frequency_hz/value", "SAMPLING_FREQ"},
    {"/sampling/delay_sec/value", "SAMPLING_DELAY"},
    {"/sampling/duration_sec/value", "SAMPLING_DURATION"},
    {"/sampling/cpus/value", "SAMPLING_CPUS"},
    {"/sampling/gpus/value", "SAMPLING_GPUS"},
    {"/sampling/ainics/value", "SAMPLING_AINICS"},
    {"/domains/gpu/enabled", "USE_AMD_SMI"},
    {"/domains/gpu/metrics/*", "AMD_SMI_METRICS"},
    {"/domains/gpu/process_sampling_freq/value", "PROCESS_SAMPLING_FREQ"},
    {"/domains/rocm/enabled", "USE_ROCM"},
    {"/domains/rocm/api_domains/*", "ROCM_DOMAINS"},
    {"/domains/cpu/cpu_freq_enabled/enabled", "CPU_FREQ_ENABLED"},
    {"/domains/parallel/runtimes/mpi/enabled", "USE_MPIP"},
    {"/domains/parallel/runtimes/openmp/enabled", "USE_OMPT"},
    {"/domains/parallel/runtimes/kokkos/enabled", "USE_KOKKOSP"},
    {"/domains/parallel/runtimes/rccl/enabled", "USE_RCCLP"},
    {"/output/path/value", "OUTPUT_PATH"},
    {"/output/time_output/enabled", "TIME_OUTPUT"},
    {"/output/file_output/enabled", "FILE_OUTPUT"},
    {"/output/rocpd_output/enabled", "USE_ROCPD"},
    {"/output/use_pid/enabled", "USE_PID"},
    {"/hardware_counters/rocm_events/value", "ROCM_EVENTS"},
    {"/hardware_counters/papi_events/value", "PAPI_EVENTS"},
    {"/causal/enabled", "USE_CAUSAL"},
    {"/causal/mode/value", "CAUSAL_MODE"},
    {"/causal/binary_scope/value", "CAUSAL_BINARY_SCOPE"},
    {"/causal/binary_exclude/value", "CAUSAL_BINARY_EXCLUDE"},
    {"/causal/function_scope/value", "CAUSAL_FUNCTION_SCOPE"},
    {"/causal/function_exclude/value", "CAUSAL_FUNCTION_EXCLUDE"},
    {"/causal/source_scope/value", "CAUSAL_SOURCE_SCOPE"},
    {"/causal/source_exclude/value", "CAUSAL_SOURCE_EXCLUDE"},
    {"/causal/end_to_end/enabled", "CAUSAL_END_TO_END"},
    {"/causal/delay_sec/value", "CAUSAL_DELAY"},
    {"/causal/duration_sec/value", "CAUSAL_DURATION"},
    {"/causal/random_seed/value", "CAUSAL_RANDOM_SEED"},
    {"/advanced/collapse_threads/enabled", "COLLAPSE_THREADS"},
    {"/advanced/max_depth/value", "MAX_DEPTH"},
    {"/advanced/trace_delay_sec/value", "TRACE_DELAY"},
    {"/advanced/trace_duration_sec/value", "TRACE_DURATION"},
    {"/advanced/trace_periods/value", "TRACE_PERIODS"},
    {"/advanced/trace_period_clock_id/value", "TRACE_PERIOD_CLOCK_ID"},
    {"/advanced/timemory_components/value", "TIMEMORY_COMPONENTS"},
    {"/advanced/network_interface/value", "NETWORK_INTERFACE"},
    {"/advanced/verbose/value", "VERBOSE"},
    {"/advanced/debug/enabled", "DEBUG"},
});

std::string preset_value(const Json& value) {
  if (!value.is_array()) return value.is_string() ? value.get<std::string>() : value.dump();
  Words words;
  for (const Json& item : value) words.push_back(preset_value(item));
  return fmt::format("{}", fmt::join(words, ","));
}

const char* setting_at(const std::string& pointer) {
  const auto* key =
      std::ranges::find(kPresetKeys, pointer, [](const auto& each) { return each.first; });
  return key != kPresetKeys.end() ? key->second : nullptr;
}

void read_preset_part(const Json& json, const std::string& pointer, const std::string& path,
                      Preset& preset) {
  const Words remarks = {"metadata", "description", "$schema"};
  const Words sections = {"/domains/cpu", "/domains/parallel", "/hardware_counters"};
  if (const char* list = setting_at(pointer + "/*"); list != nullptr && json.is_object()) {
    Words words;
    for (const auto& [word, entry] : json.items()) {
      if (entry.is_object() && entry.value("enabled", false)) words.push_back(word);
    }
    preset.values.emplace_back(list, preset_value(words));
  } else if (json.is_object()) {
    const bool is_section = contains(sections, pointer);
    if (is_section && !json.value("enabled", true)) return;
    for (const auto& [key, part] : json.items()) {
      if (contains(remarks, key) || (is_section && key == "enabled")) continue;
      read_preset_part(part, fmt::format("{}/{}", pointer, key), path, preset);
    }
  } else if (!json.is_null()) {
    for (const char* leaf : {"", "/value", "/enabled"}) {
      const char* name = setting_at(pointer + leaf);
      if (name != nullptr) return preset.values.push_back({name, preset_value(json)});
    }
    if (json != false) {
      tell_user(printable(fmt::format("{}: {} has no equivalent, and is ignored", path, pointer)));
    }
  }
}

}  // namespace

Preset read_preset_file(const std::string& path) try {
  const std::optional<std::string> bytes = read_file(path);
  if (!bytes) throw_errno("cannot read the preset " + path);
  const Json root = Json::parse(*bytes);
  const Json metadata = root.value("metadata", Json::object());
  Preset preset{metadata.value("name", Path(path).stem().string()),
                metadata.value("description", "")};
  read_preset_part(root, "", path, preset);
  return preset;
} catch (const Json::exception& error) {
  throw std::runtime_error(fmt::format("{} is not a preset in JSON: {}", path, error.what()));
}

std::string preset_file_text(const Settings& settings) {
  Json root = Json::object();
  const auto put = [&](const std::string& pointer, const Json& value) {
    root[Json::json_pointer(pointer)] = value;
  };
  Words kept = {"CONFIG_FILE", "PRESET_DIR", "SUPPRESS_CONFIG", "USE_PROCESS_SAMPLING"};
  for (const auto& [key, name] : kPresetKeys) {
    kept.emplace_back(name);
    // The formats' defaults depend on where the others come from.
    const bool is_format = contains({"TRACE", "PROFILE"}, name);
    if (!settings.has(name) && !is_format) continue;
    const std::string pointer(key);
    if (pointer.ends_with('*')) {
      const Json::json_pointer list(pointer.substr(0, pointer.size() - 2));
      for (const std::string& word : settings.list(name)) root[list][word]["enabled"] = true;
    } else if (pointer.ends_with("/enabled")) {
      put(pointer, settings.is_on(name));
    } else if (find_setting(name)->type == Type::kNumber) {
      put(pointer, settings.number(name));
    } else {
      put(pointer, settings.text(name));
    }
  }
  if (root.contains("hardware_counters")) put("/hardware_counters/enabled", true);
  for (const auto& [name, given] : settings.given()) {
    if (!contains(kept, name) && settings.text(name) != find_setting(name)->usual) {
      settings.warn(name, "a preset has no place for it, so it is left out");
    }
  }
  return json_text(root);
}

}  // namespace ringside::rocprofsys
