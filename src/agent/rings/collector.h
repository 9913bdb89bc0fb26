#pragma once

#include <atomic>
#include <functional>
#include <list>
#include <mutex>
#include <set>

#include "agent/change_detector.h"
#include "agent/rings/bystanders.h"
#include "agent/rings/death_watch.h"
#include "agent/rings/local_process.h"
#include "agent/rings/out_of_memory.h"
#include "agent/rings/process_tree.h"
#include "agent/setup/process_survey.h"
#include "agent/stalls/stacks.h"
#include "launch/settings.h"
#include "storage/cadence.h"

namespace ringside {

// While the recording cannot be written, the rings of ended processes wait for a later `why` or
// sweep. Node-local storage is not endless either.
inline constexpr std::size_t kMostDrainedRingsKept = 16;

AgentRecord first_agent_record(const RunSettings& settings, const Path& ring_directory);

// Keeps the agent's tables up to date from the rings and the process tree. Any thread may call it.
// It touches only node-local files, so a frozen shared file system does not hold it up.
class Collector {
 public:
  struct SaveBatch {
    AgentLog log;
    AgentLog history;
    // Rings that can be removed once this is saved.
    std::vector<Path> drained_rings;
  };

  Collector(const RunSettings& settings, Path ring_directory, pid_t supervisor);

  // Finds new rings and ended processes, and empties rings that are filling up. Cheap.
  void poll();
  // Whether there has been no new process for a while, and no ring can fill quickly. It is then
  // enough to look at the job a few times a second, and waking up is most of an agent's cost.
  bool is_calm() const { return monotonic_now() > calm_from_; }
  // Both drain all rings. The second also takes the history and the rings that are finished.
  AgentLog current_log();
  SaveBatch take_save_batch();
  // Returns a history that could not be written, so that the next save has those rows again.
  void restore_history(AgentLog history);
  // These see the last drain, at most a second or so ago. `look` holds up all other callers.
  std::vector<LocalProcess> processes();
  void inspect(const std::function<void(const AgentLog&)>& look);
  // For tables that the collector does not fill itself.
  void update(const std::function<void(AgentLog&)>& change);

  // Covers the whole process tree, in the order of serials.
  std::vector<TreeRecord> living_processes_after(std::uint64_t serial);

  // Returns each native call site once, with the id of its process.
  std::vector<std::pair<std::uint64_t, SiteFrame>> take_unnamed_sites();

  std::vector<LibraryUser> library_users(
      const std::function<bool(std::uint64_t, LibraryStage)>& wanted);

  bool has_answered(std::uint64_t process, std::uint64_t request);

  bool is_killing();
  Cadence cadence();
  // When the agent last resumed after being suspended, as it is along with the whole job.
  Nanoseconds awake_since();

  // These check now, and do not rely on the last poll.
  bool any_rank_alive();
  bool any_process_alive();

  void note_collected(pid_t pid, int wait_status);
  void note_orphaned(pid_t job);
  void note_signalled(Nanoseconds time);
  void note_failed_write();
  void note_object_store() { on_object_store_ = true; }
  // Keeps only whether the stacks are a server's, since they were not taken in a stall.
  void note_if_server(std::uint64_t process, const Stacks& stacks);
  void store(std::uint64_t process, Stacks stacks, std::uint64_t request, Nanoseconds taken);
  void store(std::uint64_t process, const SiteFrame& site);
  void store(std::uint64_t process, const ProcessSetup& setup);
  void signal_job(int number);

 private:
  struct Source {
    Source(Path file, const MappedRing& mapped, pid_t visible_pid);

    Path path;
    MappedRing ring;
    pid_t pid;
    Nanoseconds clock_shift;
    DeathWatch watch;
    ProxyCursor proxies;
  };

  void find_new_rings();
  void drain(Source& source);
  void drain_all();
  void drain_without_saver();
  void drop_long_ended();
  void stay_alert();

  std::mutex mutex_;
  TimeWindows windows_;
  Path ring_directory_;
  DirectoryChanges ring_directory_changes_;
  AgentLog log_;
  AgentLog history_;
  Cadence cadence_;
  std::atomic<bool> on_object_store_ = false;
  ProcessTree tree_;
  Bystanders bystanders_;
  // By process: the last site that take_unnamed_sites() has returned.
  std::map<std::uint64_t, std::uint16_t> sites_taken_;
  OutOfMemoryWatch out_of_memory_;
  Nanoseconds last_scan_ = 0;
  Nanoseconds last_poll_ = monotonic_now();
  Nanoseconds awake_since_ = 0;
  std::atomic<Nanoseconds> calm_from_ = 0;
  std::list<Source> sources_;
  std::set<Path> known_rings_;
  std::vector<Path> drained_rings_;
  std::map<std::uint64_t, Nanoseconds> clock_shifts_;
};

}  // namespace ringside
