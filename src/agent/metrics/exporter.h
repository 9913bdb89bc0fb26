#pragma once

#include <thread>

#include "agent/metrics/prometheus.h"
#include "agent/rings/collector.h"

namespace ringside {

// Publishes Prometheus metrics every second, on a thread of its own, if the settings ask for it.
class Exporter {
 public:
  Exporter(const RunSettings& settings, Path ring_directory, const Path& folder,
           Collector& collector);

  // Any thread may call this.
  void note_finding(AnnouncedFinding finding);
  // Closes the port, and lets go of the ring directory.
  void stop();
  void write_last();

 private:
  void run(const std::stop_token& stop);
  std::string measure();
  void write_textfile(const std::string& own, bool is_last) const;

  const RunSettings& settings_;
  Path ring_directory_;
  Collector& collector_;
  std::mutex mutex_;
  AgentMetrics metrics_;
  bool textfile_has_failed_ = false;
  std::jthread thread_;
};

}  // namespace ringside
