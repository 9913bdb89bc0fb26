#include "agent/devices/survey.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <map>

#include "agent/devices/poller.h"
#include "base/files.h"
#include "base/machine.h"
#include "base/rocm.h"
#include "base/text.h"
#include "inspect/devices/vendor_library.h"

namespace ringside::devices {
namespace {

std::string describe_source(std::string_view source, const std::vector<Metrics>& gpus) {
  std::vector<std::string_view> lacking;
  for (std::size_t index = 0; index < kDeviceSeries.size(); ++index) {
    if (std::ranges::none_of(gpus, [&](const Metrics& gpu) { return !!gpu.values[index]; })) {
      lacking.push_back(kDeviceSeries[index].name);
    }
  }
  return fmt::format("{} through {}{}{}", counted(gpus.size(), "GPU"), source,
                     lacking.empty() ? "" : ", without ", fmt::join(lacking, ", "));
}

}  // namespace

Survey survey() {
  constexpr Nanoseconds kTimeout = 20 * kSecond;
  Survey result;
  std::map<std::string, std::vector<Metrics>> by_source;
  Poller poller(0);
  const Nanoseconds deadline = monotonic_now() + kTimeout;
  for (; !poller.has_ended() && monotonic_now() < deadline; sleep_for(5 * kMillisecond)) {
    for (const Reading& reading : poller.take()) {
      if (reading.problem[0] != '\0') {
        reading.add_problem_to(result.problem);
      } else {
        by_source[std::string(text_of(reading.source))].push_back(reading.metrics);
      }
    }
  }
  if (!poller.has_ended()) {
    result.problem = "the GPU driver has not answered for " + describe_duration(kTimeout);
  }
  for (const auto& [source, gpus] : by_source) {
    result.found += (result.found.empty() ? "" : "; ") + describe_source(source, gpus);
  }
  return result;
}

RocprofilerSurvey survey_rocprofiler() {
  // Only one SDK can be asked: each brings an LLVM, and two of those abort a process.
  const Path wheel = rocm_wheel_folder();
  const Path folder = wheel.empty() ? Path(rocm_library_folder()) : wheel;
  const std::vector<std::string> names = list_directory(folder);
  for (const std::string& name : names) {
    if (!name.starts_with(kRocprofilerFile)) continue;
    const VendorLibrary sdk(folder / name);
    if (!sdk) return {false, dlerror()};
    std::array<std::uint32_t, 3> version{};
    sdk.call("rocprofiler_get_version", &version[0], &version[1], &version[2]);
    return {is_known_rocprofiler(version[0], version[1]),
            fmt::format("rocprofiler-sdk is version {}, in {}", fmt::join(version, "."),
                        folder.string())};
  }
  const auto is_roctracer = [](const std::string& name) {
    return name.starts_with(kRoctracerFile);
  };
  if (!wheel.empty() && std::ranges::any_of(names, is_roctracer)) {
    return {true, "PyTorch is traced through roctracer, in " + folder.string()};
  }
  return {false, fmt::format("{} has no rocprofiler-sdk", folder.string())};
}

}  // namespace ringside::devices
