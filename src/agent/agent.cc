#include "agent/agent.h"

#include <malloc.h>
#include <sys/resource.h>
#include <sys/signalfd.h>

#include <array>
#include <atomic>
#include <csignal>

#include "agent/functions/patch_server.h"
#include "agent/profile/profiler.h"
#include "agent/rings/recovery.h"
#include "agent/rings/site_namer.h"
#include "agent/setup/setup_recorder.h"
#include "agent/stalls/stall_watch.h"
#include "base/environment.h"

namespace ringside {
namespace {

constexpr Nanoseconds kPollPeriod = 20 * kMillisecond;
constexpr Nanoseconds kCalmPollPeriod = 125 * kMillisecond;
constexpr Nanoseconds kLingeringPollPeriod = 100 * kMillisecond;
// Helpers such as data loader workers end just after their parent.
constexpr Nanoseconds kLongestWaitForChildren = 300 * kMillisecond;

// Listens to the supervisor, on a thread of its own.
//
// The agent is in the job's process group and blocks all signals. So a signal that both it and the
// supervisor get was sent to the whole group or step, and has reached the job already.
class SupervisorLink {
 public:
  SupervisorLink(Channel channel, Collector& collector)
      : channel_(std::move(channel)),
        collector_(collector),
        thread_([this](const std::stop_token& stop) { listen(stop); }) {}

  // Sleeps for `timeout`. Returns true as soon as the job's command or the supervisor has ended.
  bool wait_for_end(Nanoseconds timeout) {
    std::unique_lock lock(mutex_);
    return changed_.wait_for(lock, std::chrono::nanoseconds(timeout), [&] { return ended_; });
  }
  bool supervisor_is_waiting() const { return job_ended_; }
  void say_done(bool lingers) const {
    if (collector_.is_killing()) channel_.send({Message::Kind::kKilledJob});
    channel_.send({Message::Kind::kDone, lingers ? 1 : 0});
  }

 private:
  void listen(const std::stop_token& stop) {
    // Only an agent that fails asks this thread to stop.
    constexpr int kMillisecondsToStop = 2000;
    sigset_t all;
    sigfillset(&all);
    signals_ = Descriptor(signalfd(-1, &all, SFD_NONBLOCK | SFD_CLOEXEC));
    while (!stop.stop_requested() && channel_.is_open() && !job_ended_) {
      std::array<pollfd, 2> news{{{channel_.descriptor(), POLLIN, 0}, {signals_.get(), POLLIN, 0}}};
      poll(news.data(), news.size(), kMillisecondsToStop);
      note_own_signals();
      if (const std::optional<Message> message = channel_.receive(0)) handle(*message);
    }
    // The supervisor was killed, perhaps before a scan had found the job among its children.
    if (!channel_.is_open() && job_ != 0) collector_.note_orphaned(job_);
    const std::lock_guard lock(mutex_);
    ended_ = true;
    changed_.notify_all();
  }

  void note_own_signals() {
    signalfd_siginfo signal{};
    while (read(signals_.get(), &signal, sizeof signal) == sizeof signal) {
      own_signals_[static_cast<int>(signal.ssi_signo)] = {monotonic_now(),
                                                          static_cast<pid_t>(signal.ssi_pid)};
    }
  }

  // When the agent got the same signal, if it did.
  std::optional<Nanoseconds> time_received(const Message& message) {
    // Slurm signals a step's processes one after another.
    constexpr Nanoseconds kLongestSkew = 20 * kMillisecond;
    constexpr Nanoseconds kLongestLead = 300 * kMillisecond;
    for (;; sleep_for(kLongestSkew / 10)) {
      note_own_signals();
      const auto [time, sender] = own_signals_[message.number];
      if (sender == message.pid && time > message.time - kLongestLead) {
        own_signals_.erase(message.number);
        return time;
      }
      if (monotonic_now() > message.time + kLongestSkew) return std::nullopt;
    }
  }

  void handle(const Message& message) {
    if (message.kind == Message::Kind::kCollected) {
      collector_.note_collected(message.pid, message.number);
    }
    if (message.kind == Message::Kind::kJobStarted) job_ = message.pid;
    if (message.kind == Message::Kind::kJobEnded) job_ended_ = true;
    if (message.kind != Message::Kind::kSignalled) return;
    const std::optional<Nanoseconds> received = time_received(message);
    channel_.send({Message::Kind::kSignalReply, received ? 1 : 0, 0, message.time});
    const int number = message.number;
    if (number == SIGTERM || number == SIGINT || number == SIGHUP || number == SIGQUIT) {
      // Either process may have been descheduled while ranks died of the same signal.
      collector_.note_signalled(std::min(message.time, received.value_or(kNever)));
    }
  }

  Channel channel_;
  Collector& collector_;
  Descriptor signals_;
  std::map<int, std::pair<Nanoseconds, pid_t>> own_signals_;
  pid_t job_ = 0;
  std::atomic<bool> job_ended_ = false;
  std::mutex mutex_;
  std::condition_variable changed_;
  bool ended_ = false;
  std::jthread thread_;
};

// Whoever reads our standard error may be waiting for its end.
void let_go_of_standard_error() {
  dup2(Descriptor(open("/dev/null", O_WRONLY | O_CLOEXEC)).get(), STDERR_FILENO);
}

}  // namespace

void run_agent(const RunSettings& settings, const Path& folder, RingDirectory rings,
               pid_t supervisor, Channel channel, Descriptor counter_listener,
               Descriptor module_listener, const VerdictGiver::Factory& make_verdict_giver) {
  // The process tree takes a descriptor for each process.
  if (rlimit limit{}; getrlimit(RLIMIT_NOFILE, &limit) == 0) {
    limit.rlim_cur = limit.rlim_max;
    setrlimit(RLIMIT_NOFILE, &limit);
  }
  // Each save copies the tables. Fresh pages for that would cost more than the copying.
  mallopt(M_MMAP_THRESHOLD, 4 * kMebibyte);
  mallopt(M_TRIM_THRESHOLD, 16 * kMebibyte);
  // Before any thread reads the environment. libdw would fetch debug information over the network.
  unsetenv("DEBUGINFOD_URLS");
  setenv(kDebugPathVariable, settings.debug_path.c_str(), 1);
  const PatchServer patches(settings.functions, std::move(module_listener));
  Collector collector(settings, rings.path(), supervisor);
  SupervisorLink link(std::move(channel), collector);
  Saver saver(collector, folder);
  Profiler profiler(settings, rings.path(), folder, std::move(counter_listener), collector);
  SiteNamer site_namer(collector);
  Exporter exporter(settings, rings.path(), folder, collector);
  StallWatch watch(settings, folder, collector, saver, exporter, make_verdict_giver);
  SetupRecorder setup(settings, collector);
  std::future<void> sweeping = std::async(std::launch::async, sweep_stale_rings);

  do {
    collector.poll();
    setup.poll();
    site_namer.poll();
  } while (!link.wait_for_end(collector.is_calm() ? kCalmPollPeriod : kPollPeriod));

  const Nanoseconds deadline = monotonic_now() + kLongestWaitForChildren;
  while (collector.any_process_alive() && monotonic_now() < deadline) sleep_for(kPollPeriod / 4);
  const bool lingers = collector.any_process_alive();
  if (lingers) {
    saver.save_now();
    profiler.save_now();
    if (!collector.any_rank_alive()) watch.conclude();
    if (link.supervisor_is_waiting()) let_go_of_standard_error();
    link.say_done(true);
    while (collector.any_process_alive()) {
      if (link.supervisor_is_waiting() && saver.folder_is_gone()) {
        // Saving again would bring back a recording that the user has deleted.
        rings.remove();
        _exit(0);
      }
      collector.poll();
      setup.poll();
      site_namer.poll();
      sleep_for(kLingeringPollPeriod);
    }
  }

  patches.warn_if_nothing_is_chosen();
  setup.take_results();
  profiler.save_last();
  site_namer.finish();
  collector.update([](AgentLog& log) { log.agent.finished = 1; });
  const bool saved = saver.save_last();
  exporter.stop();
  if (saved) {
    rings.remove();
  } else {
    rings.keep(collector.current_log());
  }
  watch.conclude();
  exporter.write_last();
  watch.stop();
  sweeping.wait();
  link.say_done(false);
}

}  // namespace ringside
