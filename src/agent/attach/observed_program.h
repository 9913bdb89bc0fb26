#pragma once

#include "agent/profile/blocked.h"
#include "inspect/stacks/perf_sampler.h"
#include "inspect/stacks/python.h"

namespace ringside {

// Makes the samples of a process that has no probe, from when it is first seen until its next exec.
class ObservedProgram {
 public:
  // `map` is the text of /proc/PID/maps.
  ObservedProgram(ProfileContext& context, FollowedProcess& process, std::string_view map,
                  const Interpreter& interpreter);
  ObservedProgram(const ObservedProgram&) = delete;
  ObservedProgram& operator=(const ObservedProgram&) = delete;

  void add_sample(pid_t tid, const FollowedThread& thread, const PerfSample& sample);
  // For a thread that runs now, and has no perf event. It gets only its Python frames.
  void add_cpu_time(const FollowedThread& thread, Nanoseconds time, Nanoseconds now);
  void sample_blocked_threads(Nanoseconds now) { blocked_.sample(now); }
  void forget_thread(pid_t tid) { last_python_keys_.erase(tid); }

 private:
  std::optional<std::vector<std::uint64_t>> read_python(const FollowedThread& thread);

  ProfileContext& context_;
  FollowedProcess& process_;
  // What a probe would have said of the program.
  buffer::Header header_;
  // Yama may forbid this, and still permit perf events.
  std::optional<ProcessMemory> memory_;
  CodeHistory code_;
  StackMaker stacks_;
  BlockedSampler blocked_;
  std::map<pid_t, std::vector<std::uint64_t>> last_python_keys_;
};

}  // namespace ringside
