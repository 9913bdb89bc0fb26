#pragma once

#include "agent/causal/experimenter.h"
#include "agent/devices/recorder.h"
#include "agent/profile/counters.h"
#include "agent/profile/metrics.h"
#include "agent/profile/periodic_task.h"
#include "agent/profile/program.h"
#include "agent/profile/writer.h"
#include "agent/rings/collector.h"

namespace ringside {

// Records what the job does on the host: it reads the processes' event buffers, samples blocked
// threads and polls metrics, on a thread of its own.
class Profiler {
 public:
  Profiler(const RunSettings& settings, Path ring_directory, const Path& folder,
           Descriptor counter_listener, Collector& collector);

  // Returns once all that has happened is in the recording.
  void save_now();
  // Stops the thread, then does as save_now().
  void save_last();

 private:
  struct Followed {
    explicit Followed(pid_t pid);

    FollowedProcess process;
    PolledFile status_file;
    ProcessMetrics metrics;
    // Null until it has an event buffer.
    std::unique_ptr<Program> program;
    bool has_ended = false;
  };

  Nanoseconds round_period() const;
  void run(const std::stop_token& stop);
  void do_round(bool is_for_saving);
  Followed& follow(pid_t pid, pid_t parent, std::string name, Nanoseconds started);
  // A child with a buffer can be seen before its parent, which has none.
  void follow_with_ancestors(pid_t pid, Nanoseconds started_by);
  void find_programs();
  void start_program(BufferReader buffer, const std::string& buffer_name);
  void take_counters(HandedCounters handed, Nanoseconds now);
  void poll_process(Followed& followed, Nanoseconds now);
  void retire_ended(Nanoseconds now);
  void start_file();

  Path ring_directory_;
  DirectoryChanges ring_directory_changes_;
  Collector& collector_;
  std::mutex mutex_;
  // Null without --causal.
  std::unique_ptr<Experimenter> experimenter_;
  ProfileContext context_;
  ProfileWriter writer_;
  CounterReceiver counters_;
  NodeMetrics node_;
  devices::Recorder devices_;
  // By pid in our namespace. Processes that we never saw alive are all under 0.
  std::multimap<pid_t, Followed> followed_;
  std::uint32_t last_process_id_ = 0;
  std::uint64_t last_tree_serial_ = 0;
  PeriodicTask blocked_samples_;
  PeriodicTask process_metrics_;
  PeriodicTask node_metrics_;
  Nanoseconds last_sealed_ = 0;
  // While one perf event exists, opening more does not wait for the kernel to patch its scheduler.
  Descriptor idle_perf_event_;
  std::jthread thread_;
};

}  // namespace ringside
