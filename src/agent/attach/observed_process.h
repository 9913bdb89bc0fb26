#pragma once

#include "agent/attach/observed_program.h"
#include "agent/profile/metrics.h"

namespace ringside {

// Follows a process's programs and threads from outside.
class ObservedProcess {
 public:
  // `is_new` says that the process has started since the recording did.
  ObservedProcess(ProfileContext& context, const ProcessRow& row, bool is_new);

  const FollowedProcess& followed() const { return process_; }
  bool has_ended() { return process_.handle.may_have_ended() && process_.handle.has_ended(); }
  // Calls `visit(tid, descriptor)` for each thread that has a perf event.
  void for_each_event(auto visit) const {
    for (const auto& [tid, thread] : threads_) {
      if (thread.sampler) visit(tid, thread.sampler->descriptor());
    }
  }

  // Notices exec and new threads, gives perf events to the threads that run, and samples the
  // others.
  void look(Nanoseconds now);
  void read_samples(pid_t tid, bool thread_has_ended);
  void poll_metrics(Nanoseconds now);
  // Reads the last samples. `ended` is 0 if the process goes on.
  void finish(Nanoseconds ended);

 private:
  struct Thread {
    Thread(std::shared_ptr<FollowedThread> its_row, std::string schedule_path)
        : followed(std::move(its_row)), schedule_file(std::move(schedule_path)) {}

    std::shared_ptr<FollowedThread> followed;
    PolledFile schedule_file;
    std::optional<PerfSampler> sampler;
    // The CPU time up to which it is accounted for; negative until that has been read.
    Nanoseconds cpu_time = -1;
    Nanoseconds last_ran = 0;
    Nanoseconds next_try = 0;
  };

  void follow_program(Nanoseconds now);
  Interpreter find_python();
  void follow_threads(Nanoseconds now);
  void match_python_threads(Nanoseconds now);
  void watch(pid_t tid, Thread& thread, Nanoseconds now);
  void end_thread(pid_t tid, Nanoseconds now);

  ProfileContext& context_;
  FollowedProcess process_;
  pid_t pid_;
  ProcessMetrics metrics_;
  PolledFile status_file_;
  // The auxiliary vector, which exec replaces.
  std::string program_identity_;
  Nanoseconds program_seen_ = 0;
  Nanoseconds next_search_ = 0;
  Interpreter interpreter_;
  std::unique_ptr<ObservedProgram> program_;
  // By the thread's id in our PID namespace.
  std::map<pid_t, Thread> threads_;
  Nanoseconds newest_thread_ = 0;
  Nanoseconds next_match_ = 0;
};

}  // namespace ringside
