#include "analysis/slow/differences.h"

#include <fmt/format.h>

#include "analysis/slow/profile_comparison.h"
#include "base/files.h"
#include "base/types/device_metrics.h"

namespace ringside {
namespace {

// To be shown, a difference must explain this part of the delay.
constexpr double kLeastPartOfDelay = 0.2;
// A callee is shown instead of its caller if it has this part of the largest difference.
constexpr double kMostOfDifference = 0.7;

std::string describe_code(const CodeFrame& frame) {
  const CodePlace& place = frame.place;
  if (place.function.empty() || place.file.empty()) return frame.label;
  return fmt::format("{} ({}:{})", place.function, Path(place.file).filename().string(),
                     place.line);
}

// The innermost frame of the program itself, or else the innermost.
const CodeFrame& program_frame(const std::vector<const CodeFrame*>& frames) {
  const bool has_python = frames.back()->place.language == Language::kPython;
  const auto own = std::ranges::find_if(frames, [&](const CodeFrame* frame) {
    const CodePlace& place = frame->place;
    if (has_python) return place.language == Language::kPython && !is_installed_code(place.file);
    return !place.function.empty() && !place.module.starts_with("/usr/lib") &&
           !place.module.starts_with("/lib");
  });
  return own != frames.end() ? **own : *frames.front();
}

std::optional<ProfileDifference> compare_stacks(const ProfileComparison::Stacks& stacks,
                                                double least) {
  const std::vector<ProfileComparison::Stacks::Node>& nodes = stacks.nodes;
  const auto shares = [&](const ProfileComparison::Stacks::Node& node) {
    return ProfileComparison::Shares{node.time.own / std::max(stacks.whole.own, 1.0),
                                     node.time.usual / std::max(stacks.whole.usual, 1.0)};
  };
  if (stacks.whole.own == 0 || stacks.whole.usual == 0) return std::nullopt;
  double most = 0;
  for (const auto& node : nodes) most = std::max(most, shares(node).difference());
  const ProfileComparison::Stacks::Node* deepest = nullptr;
  for (const auto& node : nodes) {
    if (shares(node).difference() >= std::max(most * kMostOfDifference, least) &&
        (deepest == nullptr || node.depth > deepest->depth)) {
      deepest = &node;
    }
  }
  if (deepest == nullptr) return std::nullopt;

  std::vector<const CodeFrame*> frames;
  for (const auto* node = deepest; node != nullptr;
       node = node->caller != 0 ? &nodes[node->caller - 1] : nullptr) {
    frames.push_back(node->frame);
  }
  ProfileDifference difference{"stack",
                               describe_code(program_frame(frames)),
                               {},
                               shares(*deepest).own,
                               shares(*deepest).usual};
  for (const CodeFrame* frame : frames) difference.frames.push_back(describe_code(*frame));
  return difference;
}

void compare_names(const char* kind, const ProfileComparison::ByName& times,
                   const ProfileComparison::Shares& whole, double least,
                   std::vector<ProfileDifference>& differences) {
  ProfileDifference most{kind, "", {}, 0, 0};
  for (const auto& [name, time] : times) {
    const double own = time.own / whole.own;
    const double usual = time.usual / whole.usual;
    if (own - usual > most.own - most.usual) most = {kind, name, {}, own, usual};
  }
  if (most.own - most.usual >= least) differences.push_back(std::move(most));
}

std::vector<ProfileDifference> compare(const ProfileComparison& profiles,
                                       const Slowness& slowness) {
  const double least = kLeastPartOfDelay * static_cast<double>(slowness.delay) /
                       static_cast<double>(std::max<Nanoseconds>(slowness.period, 1));
  std::vector<ProfileDifference> differences;
  if (auto stack = compare_stacks(profiles.of_workers, std::max(least, 0.1))) {
    stack->kind = "worker-stack";
    differences.push_back(std::move(*stack));
  }
  if (auto stack = compare_stacks(profiles.of_rank, least)) {
    differences.push_back(std::move(*stack));
  }
  compare_names("region", profiles.regions, profiles.whole(), least, differences);
  compare_names("kernel", profiles.kernels, profiles.whole(), least / 2, differences);
  if (const ProfileComparison::Shares wait = profiles.mean_of(metric::kRunQueueWait);
      wait.difference() >= least) {
    differences.push_back({"run-queue", "waiting for a core", {}, wait.own, wait.usual});
  }
  for (const DeviceMeasure measure :
       {DeviceMeasure::kPowerThrottling, DeviceMeasure::kHeatThrottling,
        DeviceMeasure::kHardwareThrottling}) {
    const std::string_view name = entry_for(kDeviceSeries, measure).name;
    if (const ProfileComparison::Shares percent = profiles.mean_of(name);
        percent.difference() >= 10) {
      differences.push_back(
          {"throttling", std::string(name), {}, percent.own / 100, percent.usual / 100});
    }
  }
  if (const ProfileComparison::Shares clock =
          profiles.mean_of(entry_for(kDeviceSeries, DeviceMeasure::kClock).name);
      clock.own > 0 && clock.own < 0.97 * clock.usual) {
    differences.push_back(
        {"clock",
         fmt::format("{:.0f} MHz against {:.0f} MHz", clock.own / 1e6, clock.usual / 1e6),
         {},
         clock.own / clock.usual,
         1});
  }
  return differences;
}

}  // namespace

void find_differences(const Selection& whole, Diagnosis& diagnosis) {
  const Job& job = *whole.job;
  for (Finding& finding : diagnosis.findings) {
    if (!finding.slowness || finding.slowness->peers.empty() || finding.slowness->gaps.empty()) {
      continue;
    }
    Slowness& slowness = *finding.slowness;
    Selection selection = whole;
    std::vector<int> numbers = job.numbers_of(slowness.peers);
    numbers.push_back(job.ranks[slowness.latest].number);
    for (const int number : numbers) selection.ranks.emplace_back(number, number);

    ProfileComparison profiles(job, slowness, selection.origin);
    Timeline timeline(selection, profiles);
    timeline.replay();
    slowness.differences = compare(profiles, slowness);
    if (finding.kind == FindingKind::kLateHost && slowness.pauses.empty() &&
        profiles.of_rank.whole.own == 0) {
      finding.next += "; `ringside run --sample` shows the function";
    } else if (finding.kind == FindingKind::kLateGpu && profiles.kernels.empty()) {
      finding.next += "; `ringside run --trace` shows the kernels";
    }
  }
}

}  // namespace ringside
