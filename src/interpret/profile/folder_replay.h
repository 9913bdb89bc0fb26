#pragma once

#include <map>

#include "interpret/profile/region_replay.h"
#include "interpret/profile/replay.h"

namespace ringside {

// The profile in one agent's folder.
class FolderReplay {
 public:
  FolderReplay(Timeline& timeline, const ProfileSources& sources, const ProfileSource& source,
               bool measures_node)
      : timeline_(timeline), sources_(sources), source_(source), measures_node_(measures_node) {}

  void replay_profile();
  // Makes up a process if the profile lacks it, as when the plugin ran without an agent.
  const TimelineProcess& process_of(const Rank& rank);
  void finish();

 private:
  // Whichever end of a range has come first.
  struct HalfRange {
    std::optional<TimelineRegion> range;
    std::optional<Nanoseconds> end;
  };
  struct KnownProcess {
    TimelineProcess* process = nullptr;
    bool is_selected = false;
    // Communicators, not the launcher, gave this process or an ancestor its rank.
    bool has_job_rank = false;
    std::unordered_map<std::uint64_t, HalfRange> ranges;
  };
  struct KnownThread {
    TimelineThread& thread;
    KnownProcess& owner;
    RegionReplay regions;
  };
  struct KnownSeries {
    const TimelineSeries* series = nullptr;
    // The last point before the selected time, until it has been passed to the sink.
    std::optional<std::pair<Nanoseconds, double>> earlier;
  };
  // What ids mean in the file being read.
  struct FileTables {
    std::vector<std::string> texts;
    std::unordered_map<std::uint32_t, std::vector<const CodeFrame*>> places;
    std::vector<const CallStack*> stacks;
  };

  void replay_batch(ProfileBatch batch);
  void add_process(const ProcessRow& row);
  void add_thread(const ThreadRow& row);
  void add_event(const EventRow& row);
  void add_range_end(KnownProcess& owner, const EventRow& row);
  void emit_range(const TimelineProcess& process, TimelineRegion range, Nanoseconds end,
                  Ending ending);
  void add_sample(const SampleRow& row);
  void add_point(const PointRow& row);
  void add_gpu_activity(const GpuActivityRow& row);
  void add_gpu_counter(const GpuCounterRow& row);
  void add_gpu_gap(const GpuGapRow& row);
  Nanoseconds shifted(Nanoseconds time) const;
  bool is_within(Nanoseconds time) const {
    return time >= timeline_.selection.from && time <= timeline_.selection.to;
  }

  Timeline& timeline_;
  const ProfileSources& sources_;
  const ProfileSource& source_;
  bool measures_node_;
  std::map<std::uint32_t, KnownProcess> processes_;
  std::map<const Process*, TimelineProcess*> communicating_;
  std::map<std::uint32_t, KnownThread> threads_;
  std::map<std::tuple<std::uint32_t, std::uint32_t, Flag, std::string>, KnownSeries> series_;
  FileTables file_;
  // Data before this file is missing, so the file's kStillOpen events must reopen the regions.
  bool follows_gap_ = true;
  Nanoseconds until_ = 0;
};

}  // namespace ringside
