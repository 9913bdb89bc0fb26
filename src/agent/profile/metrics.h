// What the kernel counts, for a process and for the node.
#pragma once

#include "agent/profile/followed.h"

namespace ringside {

class ProcessMetrics {
 public:
  // Unless `is_new`, totals count from the first poll.
  explicit ProcessMetrics(pid_t pid, bool is_new = true);

  void poll(ProfileContext& context, const FollowedProcess& process, const ProcessStatus& status,
            Nanoseconds now);

 private:
  // The kernel has these only per thread, and forgets them when the thread ends.
  struct Scheduling {
    std::uint64_t waited = 0;
    std::uint64_t voluntary = 0;
    std::uint64_t forced = 0;
  };

  struct Thread {
    Thread(pid_t pid, pid_t tid);

    PolledFile schedule_file;
    PolledFile status_file;
    std::string schedule;
    Scheduling counted;
  };

  // Returns false if the thread has ended.
  bool add_up(Thread& thread);
  void add_up_threads(std::uint64_t count);

  pid_t pid_;
  bool is_new_;
  std::map<std::string_view, double> first_totals_;
  PolledFile io_file_;
  std::map<pid_t, Thread> threads_;
  Scheduling total_;
  std::map<std::string_view, Series> series_;
};

class NodeMetrics {
 public:
  void poll(ProfileContext& context, Nanoseconds now);

 private:
  struct Total {
    Series series;
    // The counter's first value, which is subtracted from later ones.
    double first = 0;
    Nanoseconds since = 0;
  };

  void poll_frequencies(ProfileContext& context, Nanoseconds now);
  void poll_network(ProfileContext& context, Nanoseconds now);
  void poll_infiniband(ProfileContext& context, Nanoseconds now);
  void record_total(ProfileContext& context, const std::string& name, Unit unit, double value,
                    Nanoseconds now);

  std::map<int, Series> frequencies_;
  std::map<std::string, Total> totals_;
};

}  // namespace ringside
