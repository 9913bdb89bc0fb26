#include "agent/metrics/exporter.h"

#include <fmt/format.h>
#include <sys/file.h>

#include "agent/metrics/endpoint.h"
#include "agent/metrics/metrics_pool.h"
#include "agent/threads.h"
#include "base/text.h"

namespace ringside {
namespace {

constexpr Nanoseconds kExportPeriod = kSecond;

// Only the first failure is reported.
void try_exporting(bool& has_failed, const std::function<void()>& work) try {
  work();
} catch (const std::exception& error) {
  if (!std::exchange(has_failed, true)) {
    tell_user(fmt::format("{}; the job goes on, but metrics are missing", error.what()));
  }
}

}  // namespace

Exporter::Exporter(const RunSettings& settings, Path ring_directory, const Path& folder,
                   Collector& collector)
    : settings_(settings),
      ring_directory_(std::move(ring_directory)),
      collector_(collector),
      metrics_(settings.recording.filename().string(), folder.filename().string()) {
  if (settings.prometheus_file.empty() && !settings.prometheus_address) return;
  thread_ = std::jthread([this](const std::stop_token& stop) { run(stop); });
}

std::string Exporter::measure() {
  const std::lock_guard lock(mutex_);
  const Nanoseconds awake_since = collector_.awake_since();
  std::map<std::uint64_t, Liveness> liveness;
  for (const LocalProcess& process : collector_.processes()) {
    const Nanoseconds quiet = monotonic_now() - std::max(process.last_movement, awake_since);
    liveness[process.id] = {process.active || process.stopped, process.unfinished_call != 0,
                            std::max<Nanoseconds>(quiet, 0)};
  }
  collector_.inspect([&](const AgentLog& log) { metrics_.update(log, liveness); });
  return metrics_.text();
}

void Exporter::write_textfile(const std::string& own, bool is_last) const {
  const Path& path = settings_.prometheus_file;
  // The path may be /dev/null or the like, which root would be allowed to replace.
  if (struct stat status{}; stat(path.c_str(), &status) == 0 && !S_ISREG(status.st_mode)) {
    throw std::runtime_error(path.string() + " is not a regular file");
  }
  const std::string name = metrics_part_name(path.string());
  if (!is_last) replace_file(ring_directory_ / name, own, 0600);
  // One write per period, by any of the node's agents, is enough.
  if (!is_last && std::abs(age_of_file(path)) < kExportPeriod * 9 / 10) return;
  // The lock keeps an older view from replacing an agent's last metrics. If there are no locks, or
  // another agent holds this one for too long, writing anyway is the lesser evil.
  const Descriptor lock(open(path.parent_path().c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC));
  const Nanoseconds deadline = monotonic_now() + kExportPeriod;
  while (flock(lock.get(), LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK &&
         monotonic_now() < deadline) {
    sleep_for(5 * kMillisecond);
  }
  std::vector<std::string> parts = read_metrics_parts(name, ring_directory_);
  parts.push_back(own);
  std::string text = join_metrics(parts);
  // A finding outlasts the agent that announced it, which may end before the next scrape.
  if (finding_in_metrics(text).empty()) text += finding_in_metrics(read_text(path));
  replace_file(path, text, 0644);
}

void Exporter::run(const std::stop_token& stop) {
  std::optional<Endpoint> endpoint;
  bool endpoint_has_failed = false;
  if (settings_.prometheus_address) {
    try_exporting(endpoint_has_failed, [&] { endpoint.emplace(*settings_.prometheus_address); });
  }
  while (!stop.stop_requested()) {
    const std::string own = measure();
    if (endpoint) {
      try_exporting(endpoint_has_failed, [&] {
        replace_file(ring_directory_ / endpoint->part_name(), own, 0600);
        endpoint->keep_up();
      });
    }
    if (!settings_.prometheus_file.empty()) {
      try_exporting(textfile_has_failed_, [&] { write_textfile(own, false); });
    }
    sleep_unless_stopped(stop, kExportPeriod);
  }
}

void Exporter::note_finding(AnnouncedFinding finding) {
  const std::lock_guard lock(mutex_);
  metrics_.note_finding(std::move(finding));
}

void Exporter::stop() { thread_ = {}; }

void Exporter::write_last() {
  if (settings_.prometheus_file.empty()) return;
  try_exporting(textfile_has_failed_, [&] { write_textfile(measure(), true); });
}

}  // namespace ringside
