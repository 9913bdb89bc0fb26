#include "report/slowness.h"

#include <fmt/chrono.h>
#include <fmt/format.h>
#include <fmt/ranges.h>

#include <ctime>

#include "analysis/phrases.h"
#include "base/text.h"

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

void add_contrast(const Job& job, const Slowness& slowness, const Contrast& contrast,
                  std::vector<EvidenceRow>& rows) {
  const int number = job.ranks[slowness.latest].number;
  if (contrast.kind == "clock") {
    rows.push_back({"clock", fmt::format("the GPU of rank {} runs at {}", number, contrast.what)});
    return;
  }
  const bool is_worker = contrast.kind == "worker-stack";
  const bool is_state = contrast.kind == "run-queue" || contrast.kind == "throttling";
  const std::string who = fmt::format("{}rank {}",
                                      is_worker                       ? "the workers of "
                                      : contrast.kind == "throttling" ? "the GPU of "
                                      : contrast.kind == "run-queue"  ? "the threads of "
                                                                      : "",
                                      number);
  rows.push_back({is_worker                       ? "workers"
                  : contrast.kind == "throttling" ? "throttled"
                                                  : contrast.kind,
                  fmt::format("{} spent {:.0f}% of the time {}{}, against {:.0f}% on {}", who,
                              100 * contrast.own, is_state ? "" : "in ", contrast.what,
                              100 * contrast.usual, list_ranks(job, slowness.like))});
  const std::vector<std::string>& frames = contrast.frames;
  for (std::size_t index = 0; index < frames.size(); ++index) {
    if (index < kMostFramesShown / 2 || index + kMostFramesShown / 2 >= frames.size()) {
      rows.push_back({"", "  " + frames[index]});
    } else if (index == kMostFramesShown / 2) {
      rows.push_back({"", fmt::format("  ({} more)", frames.size() - kMostFramesShown)});
    }
  }
}

}  // namespace

std::vector<EvidenceRow> describe_slowness(const Job& job, const Finding& finding) {
  if (!finding.slowness) return {};
  const Slowness& slowness = *finding.slowness;
  std::vector<EvidenceRow> rows = {{"gain", describe_gain(slowness)}};
  if (slowness.late_periods > 0) {
    const std::string site = finding.call ? finding.call->site.describe() : "";
    rows.push_back(
        {"late", fmt::format("by {} of {}, in {} of {} {}{}", describe_delay(slowness.delay),
                             describe_delay(slowness.period), slowness.late_periods,
                             slowness.periods, slowness.periods_are_steps ? "steps" : "periods",
                             site.empty() ? "" : ", at " + site)});
  }
  for (std::size_t index = 0; index < std::min(slowness.links.size(), kMostLinksShown); ++index) {
    const SlowLink& link = slowness.links[index];
    const char* channels = link.channels.size() == 1 ? ", channel " : ", channels ";
    rows.push_back(
        {index == 0 ? "link" : "",
         fmt::format("rank {} to {}{}{}: {}, against {}", job.ranks[link.sender].number,
                     job.ranks[link.receiver].number, link.channels.empty() ? "" : channels,
                     fmt::join(link.channels, ", "), describe_link_rate(link.rate),
                     describe_link_rate(link.usual_rate))});
  }
  if (slowness.links.size() > kMostLinksShown) {
    rows.push_back({"", fmt::format("and {} more", slowness.links.size() - kMostLinksShown)});
  }
  if (slowness.began_later) rows.push_back({"began", describe_moment(job, slowness.since)});
  if (slowness.is_over) rows.push_back({"ended", describe_moment(job, slowness.until)});
  if (!finding.waiting.empty()) rows.push_back({"waiting", list_ranks(job, finding.waiting)});
  for (const Contrast& contrast : slowness.differences) add_contrast(job, slowness, contrast, rows);
  return rows;
}

}  // namespace ringside
