#include <fmt/chrono.h>
#include <fmt/format.h>
#include <fmt/ranges.h>

#include <ctime>

#include "analysis/phrases.h"
#include "base/text.h"
#include "report/text.h"

namespace ringside {
namespace {

constexpr std::size_t kMostLinksShown = 6;
constexpr std::size_t kMostFramesShown = 8;

std::string describe_delay(Nanoseconds delay) {
  if (delay >= 10 * kMillisecond) return describe_duration(delay);
  return fmt::format("{:.2g} ms", to_seconds(delay) * 1000);
}

std::string describe_moment(const Job& job, Nanoseconds time) {
  const std::time_t seconds = time / kSecond;
  std::tm local{};
  localtime_r(&seconds, &local);
  return fmt::format("{} into the job ({:%F %T})", describe_duration(time - job.started), local);
}

std::string describe_link_rate(double bytes_per_second) {
  return bytes_per_second >= 1e9 ? fmt::format("{:.3g} GB/s", bytes_per_second / 1e9)
                                 : fmt::format("{:.3g} MB/s", bytes_per_second / 1e6);
}

std::string describe_gain(const Slowness& slowness) {
  const char* of_what =
      slowness.began_later && !slowness.is_over ? "the time since it began" : "the time";
  return fmt::format("{} {:.0f}% of {}{}: {} so far", slowness.is_bound ? "up to" : "about",
                     100 * slowness.gain, of_what,
                     slowness.follows_others ? ", once the other findings are fixed" : "",
                     describe_duration(slowness.saved));
}

void add_difference(const Job& job, const Slowness& slowness, const ProfileDifference& difference,
                    EvidenceRows& rows) {
  const int number = job.ranks[slowness.latest].number;
  if (difference.kind == "clock") {
    rows.emplace_back("clock",
                      fmt::format("the GPU of rank {} runs at {}", number, difference.what));
    return;
  }
  const bool is_worker = difference.kind == "worker-stack";
  const bool is_state = difference.kind == "run-queue" || difference.kind == "throttling";
  const std::string who = fmt::format("{}rank {}",
                                      is_worker                         ? "the workers of "
                                      : difference.kind == "throttling" ? "the GPU of "
                                      : difference.kind == "run-queue"  ? "the threads of "
                                                                        : "",
                                      number);
  rows.emplace_back(is_worker                         ? "workers"
                    : difference.kind == "throttling" ? "throttled"
                                                      : difference.kind,
                    fmt::format("{} spent {:.0f}% of the time {}{}, against {:.0f}% on {}", who,
                                100 * difference.own, is_state ? "" : "in ", difference.what,
                                100 * difference.usual, list_ranks(job, slowness.peers)));
  const std::vector<std::string>& frames = difference.frames;
  for (std::size_t index = 0; index < frames.size(); ++index) {
    if (index < kMostFramesShown / 2 || index + kMostFramesShown / 2 >= frames.size()) {
      rows.emplace_back("", "  " + frames[index]);
    } else if (index == kMostFramesShown / 2) {
      rows.emplace_back("", fmt::format("  ({} more)", frames.size() - kMostFramesShown));
    }
  }
}

}  // namespace

EvidenceRows describe_slowness(const Job& job, const Finding& finding) {
  const Slowness& slowness = finding.slowness.value();
  EvidenceRows rows = {{"gain", describe_gain(slowness)}};
  if (slowness.late_periods > 0) {
    const std::string site = finding.call ? finding.call->site.describe() : "";
    rows.emplace_back(
        "late", fmt::format("by {} of {}, in {} of {} {}{}", describe_delay(slowness.delay),
                            describe_delay(slowness.period), slowness.late_periods,
                            slowness.periods, slowness.periods_are_steps ? "steps" : "periods",
                            site.empty() ? "" : ", at " + site));
  }
  for (const PauseCost& cost : slowness.pauses) {
    rows.emplace_back("cause",
                      fmt::format("{} held the others up {} times, typically by {}",
                                  describe(cost.cause), cost.count, describe_delay(cost.typical)));
  }
  for (std::size_t index = 0; index < std::min(slowness.links.size(), kMostLinksShown); ++index) {
    const SlowLink& link = slowness.links[index];
    const char* channels = link.channels.size() == 1 ? ", channel " : ", channels ";
    rows.emplace_back(
        index == 0 ? "link" : "",
        fmt::format("rank {} to {}{}{}: {}, against {}", job.ranks[link.sender].number,
                    job.ranks[link.receiver].number, link.channels.empty() ? "" : channels,
                    fmt::join(link.channels, ", "), describe_link_rate(link.rate),
                    describe_link_rate(link.usual_rate)));
  }
  if (slowness.links.size() > kMostLinksShown) {
    rows.emplace_back("", fmt::format("and {} more", slowness.links.size() - kMostLinksShown));
  }
  if (slowness.began_later) rows.emplace_back("began", describe_moment(job, slowness.since));
  if (slowness.is_over) rows.emplace_back("ended", describe_moment(job, slowness.until));
  if (!finding.waiting.empty()) rows.emplace_back("waiting", list_ranks(job, finding.waiting));
  for (const ProfileDifference& difference : slowness.differences) {
    add_difference(job, slowness, difference, rows);
  }
  return rows;
}

}  // namespace ringside
