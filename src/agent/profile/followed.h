// What the profiler keeps about a living process and its threads.
#pragma once

#include <map>

#include "agent/profile/builder.h"
#include "agent/profile/tick_clock.h"
#include "base/procfs.h"
#include "launch/settings.h"

namespace ringside {

class Experimenter;

struct ProfileContext {
  const RunSettings& settings;
  ProfileBuilder out;
  TickClock clock;
  ModuleCache modules;
  std::uint32_t last_thread_id = 0;
  // Messages already shown, so that one that every rank sends is shown once.
  TextInterner told_to_user = {};
  // Null without --causal.
  Experimenter* experimenter = nullptr;
};

struct RegionName {
  std::string text;
  std::uint8_t nesting = 0;
  CachedId id;
};

// A measure whose points are written only around its changes.
class Series {
 public:
  // A total is taken to have been 0 at `since`.
  void record(ProfileContext& context, PointRow point, std::string_view name, double value,
              Nanoseconds since);

 private:
  std::optional<PointRow> last_;
  bool last_was_written_ = false;
  CachedId name_;
};

struct FollowedThread {
  struct OpenRegion {
    std::shared_ptr<RegionName> name;
    std::uint32_t depth = 0;
    Nanoseconds began = 0;
  };

  ThreadRow row;
  Nanoseconds first_seen = 0;
  // 0 unless the probe has reported the thread.
  std::uint64_t pthread = 0;
  bool paused = false;
  bool named_by_program = false;
  Nanoseconds last_event = 0;
  std::vector<OpenRegion> open_regions;
  std::vector<std::pair<Descriptor, Series>> counters;
};

struct FollowedProcess {
  explicit FollowedProcess(pid_t visible_pid) : handle(visible_pid) {}

  const std::shared_ptr<FollowedThread>& thread(ProfileContext& context, pid_t tid,
                                                Nanoseconds now);
  // Only the first problem is kept.
  void note_problem(ProfileContext& context, const std::string& problem);

  ProcessRow row;
  ProcessHandle handle;
  // In the process's own PID namespace.
  std::map<pid_t, std::shared_ptr<FollowedThread>> threads;
  std::uint64_t highest_gpu_correlation = 0;
};

}  // namespace ringside
