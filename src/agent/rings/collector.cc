#include "agent/rings/collector.h"

#include <fmt/format.h>
#include <sys/resource.h>

#include <map>
#include <numeric>

#include "abi/shared_memory.h"
#include "agent/rings/ring_directory.h"
#include "agent/stalls/idleness.h"
#include "base/environment.h"
#include "base/futex.h"
#include "base/text.h"
#include "storage/window.h"

namespace ringside {
namespace {

constexpr Nanoseconds kScanPeriod = 250 * kMillisecond;
constexpr Nanoseconds kCalmScanPeriod = kSecond;
constexpr Nanoseconds kAlertTime = 2 * kSecond;
constexpr Nanoseconds kLongestOwnPause = 2 * kSecond;
// Signals this close together are one attempt to end the job.
constexpr Nanoseconds kOneShutdown = 45 * kSecond;
constexpr Nanoseconds kLongestUnread = kSecond;
constexpr std::size_t kMostUnsavedRows = std::size_t{1} << 20;
// Applies to failed and to other processes separately, so that healthy ones cannot hide a failure.
constexpr std::size_t kMostEndedProcesses = 512;

void note_end(const Ring& ring, const DeathWatch::End& end, Nanoseconds clock_shift,
              StatusRecord& status) {
  // exit(3) stamps the ring before the exit handlers that tear the GPU down.
  if (end.time == 0 || shared::load(ring.status.exited) != 0) {
    note_unwatched_end(ring, status);
  } else {
    status.observed = status.ended = end.time + clock_shift;
    status.end_slack = end.slack;
  }
  if (end.wait_status != kUnknownStatus) status.wait_status = end.wait_status;
}

// On every node, the ranks descend from a proxy that is given the launcher's address.
std::uint64_t find_mpich_launcher(pid_t pid) {
  while (const std::optional<ProcessStatus> status = read_process_status(pid)) {
    if (status->name == "hydra_pmi_proxy") {
      const std::string address = read_mpich_launcher_address(pid);
      return std::accumulate(address.begin(), address.end(), std::uint64_t{0}, hash_pair);
    }
    pid = status->parent;
  }
  return 0;
}

}  // namespace

Collector::Source::Source(Path file, const MappedRing& mapped, pid_t visible_pid)
    : path(std::move(file)),
      ring(mapped),
      pid(visible_pid),
      clock_shift(clock_shift_to(mapped->identity)),
      watch(mapped, visible_pid) {}

AgentRecord first_agent_record(const RunSettings& settings, const Path& ring_directory) {
  AgentRecord agent;
  agent.host = text_of(host_name());
  agent.boot = text_of(boot_id());
  agent.ring_directory = ring_directory;
  agent.epoch_offset = epoch_offset();
  agent.started = settings.windows.start;
  agent.stall_after = settings.stall_after;
  agent.trace = static_cast<Flag>(settings.trace);
  agent.launcher_rank = launcher_rank();
  agent.history_size = settings.trace ? 0 : -1;
  return agent;
}

Collector::Collector(const RunSettings& settings, Path ring_directory, pid_t supervisor)
    : windows_(settings.windows), ring_directory_(std::move(ring_directory)), tree_(supervisor) {
  log_.agent = first_agent_record(settings, ring_directory_);
  stay_alert();
}

void Collector::stay_alert() { calm_from_ = monotonic_now() + kAlertTime; }

void Collector::find_new_rings() {
  if (!ring_directory_changes_.needs_listing(ring_directory_)) return;
  for (const Path& path : list_rings(ring_directory_)) {
    if (!known_rings_.insert(path).second) continue;
    try {
      const MappedRing ring(path);
      const pid_t pid = translate_pid(ring->identity.pid_namespace, ring->identity.pid);
      Source& source = sources_.emplace_back(path, ring, pid);
      log_.processes[ring->identity.process_id].identity.pid = pid;
      log_.processes[ring->identity.process_id].identity.launcher = find_mpich_launcher(pid);
      clock_shifts_[ring->identity.process_id] = source.clock_shift;
      drain(source);
      stay_alert();
    } catch (const std::runtime_error& error) {
      if (++log_.agent.processes_unread > 1) continue;
      tell_user(fmt::format("a process is not recorded: {}: {}", path.string(), error.what()));
    }
  }
}

void Collector::drain(Source& source) {
  const Ring& ring = *source.ring;
  const std::uint64_t id = ring.identity.process_id;
  ProcessLog& process = log_.processes[id];
  const Nanoseconds now = monotonic_now() + source.clock_shift;
  const std::optional<DeathWatch::End> end = source.watch.end();
  drain_ring(ring, end ? kNever : now, process,
             log_.agent.trace != 0 ? &history_.processes[id] : nullptr, &source.proxies);
  if (end) {
    note_end(ring, *end, source.clock_shift, process.status);
  } else if ((shared::load(ring.status.lifeline) & FUTEX_OWNER_DIED) == 0) {
    // The watch may not have run since the death, as when it has only just been started.
    note_alive(ring, now, process.status);
  }
}

void Collector::drain_all() {
  find_new_rings();
  sources_.remove_if([&](Source& source) {
    const std::optional<DeathWatch::End> end = source.watch.end();
    drain(source);
    if (end && end->complete) drained_rings_.push_back(source.path);
    return end && end->complete;
  });
  bystanders_.update(tree_, log_);
  out_of_memory_.look(log_, clock_shifts_);
  log_.agent.heartbeat = monotonic_now();
  cadence_ = cadence_of(log_, on_object_store_);
  log_.agent.save_period = cadence_.save_period;
  log_.agent.cpu_time = read_clock(CLOCK_PROCESS_CPUTIME_ID);
  if (rusage usage{}; getrusage(RUSAGE_SELF, &usage) == 0) {
    log_.agent.peak_memory = static_cast<std::uint64_t>(usage.ru_maxrss) * 1024;
  }
}

// The saver is blocked by its file system, so drain the rings here and bound what piles up.
void Collector::drain_without_saver() {
  drain_all();
  for (; drained_rings_.size() > kMostDrainedRingsKept;
       drained_rings_.erase(drained_rings_.begin())) {
    unlink(drained_rings_.front().c_str());
  }
  std::size_t rows = 0;
  for (const auto& [id, process] : history_.processes) {
    rows += process.calls.size() + process.proxy_operations.size();
  }
  if (rows > kMostUnsavedRows) {
    history_ = {};
    ++log_.agent.failed_writes;
  }
  drop_long_ended();
}

void Collector::drop_long_ended() {
  if (log_.processes.size() <= kMostEndedProcesses) return;
  std::set<std::uint64_t> followed;
  for (const Source& source : sources_) followed.insert(source.ring->identity.process_id);
  std::array<std::multimap<Nanoseconds, std::uint64_t, std::greater<>>, 2> newest_first;
  for (const auto& [id, process] : log_.processes) {
    if (process.identity.is_bystander != 0 || followed.contains(id)) continue;
    newest_first[process.status.wait_status > 0 ? 1 : 0].emplace(
        process.status.ended - clock_shifts_[id], id);
  }
  for (const auto& ended : newest_first) {
    std::size_t count = 0;
    for (const auto& [time, id] : ended) {
      if (++count <= kMostEndedProcesses) continue;
      log_.processes.erase(id);
      clock_shifts_.erase(id);
      sites_taken_.erase(id);
      ++log_.agent.processes_dropped;
    }
  }
  std::erase_if(known_rings_, [](const Path& path) { return access(path.c_str(), F_OK) != 0; });
}

void Collector::poll() {
  const std::lock_guard lock(mutex_);
  if (monotonic_now() - last_poll_ > kLongestOwnPause) awake_since_ = monotonic_now();
  last_poll_ = monotonic_now();
  find_new_rings();
  for (Source& source : sources_) {
    source.watch.look();
    const Ring& ring = *source.ring;
    const std::uint64_t unread = shared::load(ring.status.proxy_operations) - source.proxies.newest;
    const bool trace_is_behind = log_.agent.trace != 0 && unread > Ring::kProxyOperations / 8;
    if (trace_is_behind || ring_is_filling(ring, log_.processes[ring.identity.process_id])) {
      drain(source);
      stay_alert();
    }
    // Unlike NCCL, MPI can fill a ring between two polls at the calm period.
    if (shared::load(ring.identity.vendor) == Vendor::kMpi) stay_alert();
  }
  if (monotonic_now() - log_.agent.heartbeat > kLongestUnread) drain_without_saver();
  const Nanoseconds unscanned = monotonic_now() - last_scan_;
  if (unscanned >= kCalmScanPeriod ||
      (unscanned >= kScanPeriod && (!is_calm() || tree_.may_have_shrunk()))) {
    if (tree_.scan(log_.tree)) stay_alert();
    bystanders_.update(tree_, log_);
    last_scan_ = monotonic_now();
  }
}

AgentLog Collector::current_log() {
  const std::lock_guard lock(mutex_);
  drain_all();
  return log_;
}

Collector::SaveBatch Collector::take_save_batch() {
  const std::lock_guard lock(mutex_);
  drain_all();
  drop_long_ended();
  for (auto& [id, process] : history_.processes) {
    const Nanoseconds shift = clock_shifts_[id];
    process.calls.erase_if(
        [&](const CallRecord& call) { return !windows_.contain(call.called - shift); });
    process.proxy_operations.erase_if(
        [&](const ProxyRecord& operation) { return !windows_.contain(operation.moved - shift); });
  }
  return {log_, std::exchange(history_, {}), std::exchange(drained_rings_, {})};
}

void Collector::restore_history(AgentLog history) {
  const std::lock_guard lock(mutex_);
  for (const auto& [id, newer] : history_.processes) {
    ProcessLog& older = history.processes[id];
    for (const CallRecord& call : newer.calls) older.calls.put(call);
    for (const ProxyRecord& operation : newer.proxy_operations) {
      older.proxy_operations.put(operation);
    }
  }
  history_ = std::move(history);
}

void Collector::inspect(const std::function<void(const AgentLog&)>& look) {
  const std::lock_guard lock(mutex_);
  look(log_);
}

void Collector::update(const std::function<void(AgentLog&)>& change) {
  const std::lock_guard lock(mutex_);
  change(log_);
}

std::vector<LocalProcess> Collector::processes() {
  const std::lock_guard lock(mutex_);
  std::vector<LocalProcess> processes;
  for (const auto& [id, process] : log_.processes) {
    LocalProcess& local = processes.emplace_back(summarize(id, process, clock_shifts_[id]));
    for (const Source& source : sources_) {
      if (source.ring->identity.process_id == id) local.pid = source.pid;
    }
  }
  return processes;
}

std::vector<TreeRecord> Collector::living_processes_after(std::uint64_t serial) {
  const std::lock_guard lock(mutex_);
  std::vector<TreeRecord> living;
  std::copy_if(
      log_.tree.begin(), log_.tree.end(), std::back_inserter(living),
      [&](const TreeRecord& record) { return record.serial > serial && record.ended == 0; });
  return living;
}

std::vector<std::pair<std::uint64_t, SiteFrame>> Collector::take_unnamed_sites() {
  const std::lock_guard lock(mutex_);
  std::vector<std::pair<std::uint64_t, SiteFrame>> sites;
  for (const auto& [id, process] : log_.processes) {
    if (process.sites.empty()) continue;
    std::uint16_t& taken = sites_taken_[id];
    for (; const SiteFrame* site = process.sites.find(taken + 1); ++taken) {
      if (!site->module.empty()) sites.emplace_back(id, *site);
    }
  }
  return sites;
}

void Collector::store(std::uint64_t process, const SiteFrame& site) {
  const std::lock_guard lock(mutex_);
  if (log_.processes.contains(process)) log_.processes[process].sites.put(site);
}

std::vector<LibraryUser> Collector::library_users(
    const std::function<bool(std::uint64_t, LibraryStage)>& wanted) {
  const std::lock_guard lock(mutex_);
  std::vector<LibraryUser> users;
  for (const Source& source : sources_) {
    const std::uint64_t id = source.ring->identity.process_id;
    const ProcessLog& process = log_.processes[id];
    const LibraryStage stage = library_stage_of(process);
    if (stage != LibraryStage::kUnused && wanted(id, stage)) {
      users.push_back({id, source.pid, stage, process.identity, process.setup});
    }
  }
  return users;
}

void Collector::store(std::uint64_t process, const ProcessSetup& setup) {
  const std::lock_guard lock(mutex_);
  if (log_.processes.contains(process)) log_.processes[process].setup = setup;
}

bool Collector::has_answered(std::uint64_t process, std::uint64_t request) {
  const std::lock_guard lock(mutex_);
  // A bystander's tables go once its rank has a ring.
  const auto tables = log_.processes.find(process);
  return tables == log_.processes.end() || tables->second.snapshot.request == request;
}

Cadence Collector::cadence() {
  const std::lock_guard lock(mutex_);
  return cadence_;
}

bool Collector::is_killing() {
  const std::lock_guard lock(mutex_);
  return log_.agent.killed != 0;
}

Nanoseconds Collector::awake_since() {
  const std::lock_guard lock(mutex_);
  // The caller may have woken before the polling thread.
  return monotonic_now() - last_poll_ > kLongestOwnPause ? monotonic_now() : awake_since_;
}

bool Collector::any_rank_alive() {
  const std::lock_guard lock(mutex_);
  find_new_rings();
  return std::ranges::any_of(sources_, [](const Source& source) {
    const std::optional<DeathWatch::End> end = source.watch.end();
    return !end || !end->complete;
  });
}

bool Collector::any_process_alive() {
  if (any_rank_alive()) return true;
  const std::lock_guard lock(mutex_);
  tree_.scan(log_.tree);
  return !tree_.empty();
}

void Collector::note_collected(pid_t pid, int wait_status) {
  const std::lock_guard lock(mutex_);
  tree_.note_collected(pid, wait_status, log_.tree);
  find_new_rings();
  for (auto& [id, process] : log_.processes) {
    const bool just_now =
        process.status.ended == 0 || monotonic_now() - process.status.ended < kOneShutdown;
    if (process.identity.pid == pid && just_now) process.status.wait_status = wait_status;
  }
}

void Collector::note_orphaned(pid_t job) {
  const std::lock_guard lock(mutex_);
  if (const std::optional<ProcessStatus> status = read_process_status(job)) {
    tree_.follow(job, *status, log_.tree);
  }
}

void Collector::note_signalled(Nanoseconds time) {
  const std::lock_guard lock(mutex_);
  if (log_.agent.signalled == 0 || time - log_.agent.signalled > kOneShutdown) {
    log_.agent.signalled = time;
  }
  log_.agent.last_signalled = time;
}

void Collector::note_failed_write() {
  const std::lock_guard lock(mutex_);
  ++log_.agent.failed_writes;
}

void Collector::note_if_server(std::uint64_t process, const Stacks& stacks) {
  const std::lock_guard lock(mutex_);
  const auto tables = log_.processes.find(process);
  if (tables != log_.processes.end() && waits_for_requests(tables->second, stacks.frames)) {
    tables->second.snapshot.is_server = 1;
  }
}

void Collector::store(std::uint64_t process, Stacks stacks, std::uint64_t request,
                      Nanoseconds taken) {
  const std::lock_guard lock(mutex_);
  if (!log_.processes.contains(process)) return;
  ProcessLog& log = log_.processes[process];
  // Stacks from earlier in the same stall are better than none.
  const bool keeps_earlier = stacks.frames.empty() && !log.frames.empty() &&
                             log.snapshot.taken - clock_shifts_[process] >
                                 summarize(process, log, clock_shifts_[process]).last_movement;
  if (keeps_earlier) {
    log.snapshot.request = request;
  } else {
    store_stacks(std::move(stacks), request, taken + clock_shifts_[process], log);
  }
}

void Collector::signal_job(int number) {
  const std::lock_guard lock(mutex_);
  tree_.scan(log_.tree);
  tree_.send_signal(number);
}

}  // namespace ringside
