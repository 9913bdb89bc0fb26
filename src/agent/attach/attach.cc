#include "agent/attach/attach.h"

#include <poll.h>
#include <sys/resource.h>
#include <sys/signalfd.h>

#include <csignal>

#include "agent/attach/observed_process.h"
#include "agent/devices/recorder.h"
#include "agent/profile/periodic_task.h"
#include "agent/profile/writer.h"
#include "agent/rings/process_tree.h"
#include "base/environment.h"
#include "base/machine.h"
#include "base/text.h"
#include "inspect/abilities.h"
#include "storage/cadence.h"
#include "storage/recording.h"

namespace ringside {
namespace {

constexpr Nanoseconds kLookPeriod = 10 * kMillisecond;
// Finding children takes a list of all the node's processes.
constexpr Nanoseconds kChildSearchPeriod = 40 * kMillisecond;
constexpr pid_t kNoRoot = -1;

// The agent's own tables, which the thread of the profile's writer saves after each batch.
class AttachedState {
 public:
  explicit AttachedState(const Path& folder) : writer_(folder) {
    AgentRecord& agent = log_.agent;
    agent.host = text_of(host_name());
    agent.boot = text_of(boot_id());
    agent.epoch_offset = epoch_offset();
    agent.started = monotonic_now();
    agent.trace = 1;
    save([](AgentLog& /*log*/) {});
  }

  void update(const std::function<void(AgentLog&)>& change) {
    const std::lock_guard lock(mutex_);
    change(log_);
  }

  // Throws std::system_error. Only one thread at a time may call this.
  void save(const std::function<void(AgentLog&)>& change) {
    AgentLog copy;
    update([&](AgentLog& log) {
      change(log);
      log.agent.heartbeat = monotonic_now();
      copy = log;
    });
    writer_.write(std::move(copy));
  }

 private:
  std::mutex mutex_;
  AgentLog log_;
  FolderWriter writer_;
};

class Attachment {
 public:
  Attachment(const RunSettings& settings, const Path& folder, pid_t root,
             const ProcessStatus& status)
      : context_{settings,
                 ProfileBuilder({0, settings.probe.sample_period, settings.probe.sample_clock}),
                 {},
                 {}},
        state_(folder),
        devices_(settings),
        writer_(
            folder, true,
            [this] { state_.update([](AgentLog& log) { ++log.agent.failed_writes; }); },
            [this](const ProfileWriter::Files& files) {
              state_.save([&](AgentLog& log) { log.profile_files = files; });
            }),
        idle_perf_event_(open_perf_event(kTaskClock)) {
    tree_.follow(root, status, tree_records_);
    do_round(monotonic_now());
  }

  // Returns at `end`, once `stop` is readable, or once no process is left.
  void run(Nanoseconds end, int stop) {
    for (Nanoseconds now = monotonic_now(); now < end && !processes_.empty();) {
      // Jitter keeps the looks from falling in step with the job.
      const auto jitter = static_cast<Nanoseconds>(scramble(now) % kLookPeriod);
      if (!read_samples_until(std::min(now + kLookPeriod / 2 + jitter, end), stop)) return;
      now = monotonic_now();
      do_round(now);
    }
  }

  void finish() {
    const Nanoseconds now = monotonic_now();
    for (auto& [pid, process] : processes_) {
      process.poll_metrics(now);
      process.finish(0);
    }
    context_.out.note_end_of_job();
    context_.out.seal(now);
    writer_.write(context_.out.take_full_batches());
    writer_.wait_until_written();
    state_.save([](AgentLog& log) { log.agent.finished = 1; });
  }

 private:
  // Samples are read as they come, since Python's frames are read only then. False if told to stop.
  bool read_samples_until(Nanoseconds end, int stop) {
    std::vector<pollfd> events = {{stop, POLLIN, 0}};
    std::vector<std::pair<ObservedProcess*, pid_t>> owners(1);
    for (auto& entry : processes_) {
      entry.second.for_each_event([&](pid_t tid, int descriptor) {
        events.push_back({descriptor, POLLIN, 0});
        owners.emplace_back(&entry.second, tid);
      });
    }
    for (Nanoseconds left = 0; (left = end - monotonic_now()) > 0;) {
      const timespec timeout{0, left};
      if (ppoll(events.data(), events.size(), &timeout, nullptr) <= 0) continue;
      if (events[0].revents != 0) return false;
      for (std::size_t index = 1; index < events.size(); ++index) {
        if (events[index].revents == 0) continue;
        const bool has_ended = (events[index].revents & ~POLLIN) != 0;
        owners[index].first->read_samples(owners[index].second, has_ended);
        if (has_ended) events[index].fd = -1;
      }
    }
    return true;
  }

  void end_processes(Nanoseconds now) {
    for (auto entry = processes_.begin(); entry != processes_.end();) {
      const bool has_ended = entry->second.has_ended();
      if (has_ended) entry->second.finish(now);
      entry = has_ended ? processes_.erase(entry) : std::next(entry);
    }
  }

  void find_processes(Nanoseconds now) {
    const bool is_first = last_serial_ == 0;
    tree_.scan(tree_records_);
    for (const TreeRecord& record : tree_records_) {
      if (record.serial <= last_serial_) continue;
      last_serial_ = record.serial;
      if (record.ended != 0) continue;
      const auto parent = processes_.find(record.parent);
      ProcessRow row;
      row.id = static_cast<std::uint32_t>(record.serial);
      row.pid = record.pid;
      row.parent = parent != processes_.end() ? parent->second.followed().row.id : 0;
      row.name = record.name;
      row.launcher_rank =
          find_launcher_rank(read_text(fmt::format("/proc/{}/environ", row.pid))).value_or(-1);
      row.started = now;
      processes_.try_emplace(row.pid, context_, row, !is_first);
    }
  }

  void start_file() {
    context_.out.start_file();
    for (const TreeRecord& record : tree_records_) {
      const auto known = processes_.find(record.pid);
      if (known == processes_.end()) continue;
      const FollowedProcess& process = known->second.followed();
      context_.out.add(process.row);
      for (const auto& [tid, thread] : process.threads) context_.out.add(thread->row);
    }
  }

  void do_round(Nanoseconds now) {
    if (context_.out.file_is_full() || writer_.needs_new_file(context_.out.file())) start_file();
    scans_.run_if_due(now, kChildSearchPeriod, [&] { find_processes(now); });
    looks_.run_if_due(now, 0, [&] {
      end_processes(now);
      for (auto& [pid, process] : processes_) process.look(monotonic_now());
    });
    metrics_.run_if_due(now, context_.settings.metrics_period, [&] {
      for (auto& [pid, process] : processes_) process.poll_metrics(monotonic_now());
      node_.poll(context_, monotonic_now());
      devices_.record_readings(
          context_, [&](const auto& change) { state_.update(change); }, now);
    });
    if (now - last_sealed_ >= kUsualSavePeriod) context_.out.seal(last_sealed_ = now);
    writer_.write(context_.out.take_full_batches());
  }

  ProfileContext context_;
  AttachedState state_;
  // Its process is forked, which must come before the writer's thread.
  devices::Recorder devices_;
  ProfileWriter writer_;
  // While one perf event exists, opening more does not wait for the kernel to patch its scheduler.
  Descriptor idle_perf_event_;
  ProcessTree tree_{kNoRoot};
  Table<TreeRecord> tree_records_;
  std::uint64_t last_serial_ = 0;
  std::map<pid_t, ObservedProcess> processes_;
  NodeMetrics node_;
  PeriodicTask scans_;
  PeriodicTask looks_;
  PeriodicTask metrics_;
  Nanoseconds last_sealed_ = 0;
};

// Says what will be missing, and throws if that is everything.
SampleClock choose_clock(pid_t pid) {
  const std::optional<ProcessStatus> status = read_process_status(pid);
  if (status && status->virtual_bytes == 0 && status->threads > 1) {
    throw std::runtime_error(fmt::format(
        "process {} cannot be sampled: its main thread has ended, so Linux hides its memory", pid));
  }
  if (read_text(fmt::format("/proc/{}/auxv", pid)).empty()) {
    throw std::runtime_error(fmt::format(
        "process {} may not be looked at: it is another user's, setuid or the kernel's", pid));
  }
  const bool has_memory = static_cast<bool>(
      Descriptor(open(fmt::format("/proc/{}/mem", pid).c_str(), O_RDONLY | O_CLOEXEC)));
  const std::string no_perf = perf_problem(kTaskClock);
  const char* no_memory =
      "its memory may not be read; an administrator can set kernel.yama.ptrace_scope to 0";
  if (!has_memory && !no_perf.empty()) {
    throw std::runtime_error(
        fmt::format("process {} cannot be sampled: {}; and {}", pid, no_memory, no_perf));
  }
  if (!has_memory) tell_user(fmt::format("no blocked threads or Python frames: {}", no_memory));
  if (no_perf.empty()) return SampleClock::kPerf;
  tell_user("running threads have only their Python frames: " + no_perf);
  return SampleClock::kNone;
}

Descriptor take_stop_signals() {
  sigset_t signals;
  sigemptyset(&signals);
  for (const int number : {SIGINT, SIGTERM, SIGHUP}) sigaddset(&signals, number);
  sigprocmask(SIG_BLOCK, &signals, nullptr);
  Descriptor stop(signalfd(-1, &signals, SFD_CLOEXEC));
  if (!stop) throw_errno("cannot wait for signals");
  return stop;
}

// Each thread takes several descriptors, and each that runs takes locked memory.
void raise_own_limits() {
  for (const auto resource : {RLIMIT_NOFILE, RLIMIT_MEMLOCK}) {
    rlimit limit{};
    getrlimit(resource, &limit);
    limit.rlim_cur = limit.rlim_max;
    setrlimit(resource, &limit);
  }
}

}  // namespace

void attach_and_sample(const AttachSettings& wanted, const std::function<void()>& on_start) {
  const std::optional<ProcessStatus> status = read_process_status(wanted.pid);
  // A thread's id has a folder in /proc too, which is not listed.
  if (!status || status->zombie || !std::ranges::binary_search(list_processes(), wanted.pid)) {
    throw std::runtime_error(fmt::format("there is no process {}", wanted.pid));
  }
  raise_own_limits();
  RunSettings settings;
  settings.probe.categories = Categories::all();
  settings.probe.sample_period = wanted.sample_period;
  settings.probe.sample_clock = choose_clock(wanted.pid);
  settings.metrics_period = kSecond / 10;
  const Descriptor stop = take_stop_signals();
  create_recording(wanted.recording);
  Attachment attachment(
      settings, wanted.recording / fmt::format("{}-{:016x}", text_of(host_name()), random_id()),
      wanted.pid, *status);
  on_start();
  attachment.run(monotonic_now() + std::min(wanted.duration, kNever / 2), stop.get());
  attachment.finish();
}

}  // namespace ringside
