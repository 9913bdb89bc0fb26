#include "agent/profile/profiler.h"

#include <fmt/format.h>

#include "base/environment.h"
#include "base/text.h"

namespace ringside {
namespace {

constexpr Nanoseconds kRoundPeriod = 20 * kMillisecond;
constexpr Nanoseconds kSampledRoundPeriod = 10 * kMillisecond;
constexpr Nanoseconds kCalmRoundPeriod = 200 * kMillisecond;
// A process that has had no event buffer for this long is not about to make one.
constexpr Nanoseconds kLongestStartUp = kSecond;
constexpr std::size_t kLongestKernelName = 15;

std::unique_ptr<Experimenter> make_experimenter(const RunSettings& settings,
                                                const Path& ring_directory,
                                                Collector& collector) try {
  if (!settings.probe.is_causal) return nullptr;
  return std::make_unique<Experimenter>(settings, ring_directory, [&collector](const auto& change) {
    collector.update([&](AgentLog& log) { change(log.causal); });
  });
} catch (const std::system_error& error) {
  tell_user(fmt::format("there are no causal experiments: {}", error.what()));
  return nullptr;
}

}  // namespace

Profiler::Followed::Followed(pid_t pid)
    : process(pid), status_file(fmt::format("/proc/{}/stat", pid)), metrics(pid) {}

Profiler::Profiler(const RunSettings& settings, Path ring_directory, const Path& folder,
                   Descriptor counter_listener, Collector& collector)
    : ring_directory_(std::move(ring_directory)),
      collector_(collector),
      experimenter_(make_experimenter(settings, ring_directory_, collector)),
      context_{settings,
               ProfileBuilder({0, settings.probe.sample_period, settings.probe.sample_clock}),
               {},
               {},
               0,
               {},
               experimenter_.get()},
      writer_(
          folder, settings.probe.keeps_whole_profile(),
          [&collector] { collector.note_failed_write(); },
          [&collector](const ProfileWriter::Files& files) {
            collector.update([&](AgentLog& log) { log.profile_files = files; });
          }),
      counters_(std::move(counter_listener)),
      devices_(settings),
      idle_perf_event_(settings.probe.sample_clock == SampleClock::kPerf
                           ? open_perf_event(kTaskClock)
                           : Descriptor()),
      thread_([this](const std::stop_token& stop) { run(stop); }) {}

Nanoseconds Profiler::round_period() const {
  if (context_.settings.probe.sample_period != 0) return kSampledRoundPeriod;
  const bool has_buffers = std::ranges::any_of(
      followed_, [](const auto& each) { return each.second.program != nullptr; });
  if (has_buffers || context_.settings.probe.keeps_whole_profile() || !collector_.is_calm()) {
    return kRoundPeriod;
  }
  return std::clamp(context_.settings.metrics_period / 4, kRoundPeriod, kCalmRoundPeriod);
}

void Profiler::run(const std::stop_token& stop) try {
  std::condition_variable_any sleeper;
  std::unique_lock lock(mutex_);
  while (!stop.stop_requested()) {
    const Nanoseconds began = monotonic_now();
    if (!writer_.is_behind()) do_round(false);
    const Nanoseconds period = round_period();
    // Jitter keeps the samples from falling in step with the job.
    const Nanoseconds next =
        began + period / 2 + static_cast<Nanoseconds>(scramble(began) % period);
    sleeper.wait_for(lock, stop,
                     std::chrono::nanoseconds(std::max(next - monotonic_now(), kMillisecond)),
                     [] { return false; });
  }
} catch (const std::exception& error) {
  tell_user(fmt::format("profiling has failed, and the job goes on without it: {}", error.what()));
}

void Profiler::save_now() {
  {
    const std::lock_guard lock(mutex_);
    do_round(true);
  }
  writer_.wait_until_written();
}

void Profiler::save_last() {
  thread_ = {};
  {
    const std::lock_guard lock(mutex_);
    context_.out.note_end_of_job();
    if (experimenter_ != nullptr) experimenter_->end_with_job(monotonic_now());
  }
  save_now();
}

Profiler::Followed& Profiler::follow(pid_t pid, pid_t parent, std::string name,
                                     Nanoseconds started) {
  if (const auto known = followed_.find(pid); pid != 0 && known != followed_.end()) {
    return known->second;
  }
  const auto above = parent != 0 ? followed_.find(parent) : followed_.end();
  const ProcessRow* parents = above != followed_.end() ? &above->second.process.row : nullptr;
  Followed& followed = followed_.emplace(pid, pid)->second;
  ProcessRow& row = followed.process.row;
  row.id = ++last_process_id_;
  row.pid = pid;
  row.parent = parents != nullptr ? parents->id : 0;
  row.name = std::move(name);
  row.launcher_rank = parents != nullptr ? parents->launcher_rank : launcher_rank();
  row.started = started;
  return followed;
}

void Profiler::follow_with_ancestors(pid_t pid, Nanoseconds started_by) {
  const pid_t supervisor = getppid();
  if (pid <= 1 || pid == supervisor || followed_.contains(pid)) return;
  const std::optional<ProcessStatus> status = read_process_status(pid);
  if (!status) return;
  follow_with_ancestors(status->parent, started_by);
  if (status->parent == supervisor || followed_.contains(status->parent)) {
    context_.out.add(follow(pid, status->parent, status->name, started_by).process.row);
  }
}

void Profiler::start_program(BufferReader buffer, const std::string& buffer_name) {
  const buffer::Header header = buffer.header();
  const Nanoseconds started = context_.clock.time_at(header.started_ticks);
  const pid_t pid = translate_pid(header.pid_namespace, header.pid);
  const pid_t parent = translate_pid(header.pid_namespace, header.parent);
  follow_with_ancestors(parent, started);
  Followed& followed = follow(pid, parent, "", started);
  FollowedProcess& process = followed.process;
  if (pid == 0) process.row.pid = header.pid;
  process.row.name = text_of(header.name);
  process.row.launcher_rank = header.launcher_rank;
  process.row.started = std::min(process.row.started, started);
  context_.out.add(process.row);
  if (followed.program != nullptr) {
    // The process has called exec, which leaves only the main thread.
    followed.program->drain(UINT64_MAX);
    followed.program->settle();
    for (auto& [tid, thread] : process.threads) {
      abandon_regions(context_, *thread, started);
      if (tid != header.pid && thread->row.ended == 0) thread->row.ended = started;
      if (tid == header.pid) thread->row.name = process.row.name;
      context_.out.add(thread->row);
    }
  }
  const auto above = followed_.find(parent);
  followed.program =
      std::make_unique<Program>(context_, process, std::move(buffer), buffer_name,
                                above != followed_.end() ? above->second.program.get() : nullptr);
}

void Profiler::find_programs() {
  if (!ring_directory_changes_.needs_listing(ring_directory_)) return;
  // In the order of their starts: a parent before its child, and a program before the one it execs.
  std::multimap<std::uint64_t, std::pair<BufferReader, std::string>> found;
  // A listing can miss a new file yet show a newer one, so files made during it wait for the next.
  const std::uint64_t listed = processor::ticks();
  for (const std::string& name : list_directory(ring_directory_)) {
    if (!name.ends_with(buffer::kSuffix)) continue;
    if (std::optional<BufferReader> buffer =
            BufferReader::take_over(ring_directory_ / name, listed)) {
      const std::uint64_t started = buffer->header().started_ticks;
      found.emplace(started, std::pair(std::move(*buffer), name));
    } else {
      // The buffer will become ready without a change to the directory, so force another listing.
      ring_directory_changes_ = {};
    }
  }
  for (auto& [started, each] : found) start_program(std::move(each.first), each.second);
}

void Profiler::take_counters(HandedCounters handed, Nanoseconds now) {
  for (auto& [pid, followed] : followed_) {
    if (followed.program == nullptr) continue;
    const buffer::Header& header = followed.program->header();
    if (header.pid != handed.owner.pid || header.pid_namespace != handed.owner.pid_namespace) {
      continue;
    }
    FollowedThread& thread = *followed.process.thread(context_, handed.owner.tid, now);
    // Counters from before an exec keep counting.
    if (!thread.counters.empty()) return;
    for (Descriptor& event : handed.events) {
      thread.counters.emplace_back(std::move(event), Series());
    }
    return;
  }
}

void Profiler::poll_process(Followed& followed, Nanoseconds now) {
  FollowedProcess& process = followed.process;
  const std::optional<ProcessStatus> status = parse_process_status(followed.status_file.read());
  if (!status) return;
  // The kernel truncates names, so a longer one that matches is kept.
  if (process.row.name.substr(0, kLongestKernelName) != status->name) {
    process.row.name = status->name;
    context_.out.add(process.row);
  }
  if (context_.settings.probe.categories.has(Category::kProcesses)) {
    followed.metrics.poll(context_, process, *status, now);
  }
  for (auto& [tid, thread] : process.threads) {
    if (thread->row.ended != 0) continue;
    read_counters(context_, *thread, now);
    const std::string name =
        thread->named_by_program ? "" : name_of_thread(process.handle.pid(), tid);
    if (!name.empty() && std::exchange(thread->row.name, name) != name) {
      context_.out.add(thread->row);
    }
  }
  if (context_.settings.probe.sample_period != 0 && followed.program == nullptr &&
      now - process.row.started > kLongestStartUp) {
    process.note_problem(
        context_, "it is not sampled: it is static or setuid, or LD_PRELOAD did not reach it");
  }
}

void Profiler::retire_ended(Nanoseconds now) {
  for (auto entry = followed_.begin(); entry != followed_.end();) {
    FollowedProcess& process = entry->second.process;
    const bool has_ended = entry->second.has_ended;
    std::erase_if(process.threads, [&](const auto& each) {
      FollowedThread& thread = *each.second;
      if (has_ended && thread.row.ended == 0) thread.row.ended = now;
      if (thread.row.ended == 0) return false;
      abandon_regions(context_, thread, thread.row.ended);
      read_counters(context_, thread, thread.row.ended);
      context_.out.add(thread.row);
      return true;
    });
    if (has_ended) process.row.ended = now;
    if (has_ended) context_.out.add(process.row);
    entry = has_ended ? followed_.erase(entry) : std::next(entry);
  }
}

void Profiler::start_file() {
  context_.out.start_file();
  // By id, so that parents come first.
  std::map<std::uint32_t, const FollowedProcess*> processes;
  for (const auto& [pid, followed] : followed_) {
    processes[followed.process.row.id] = &followed.process;
  }
  for (const auto& [id, process] : processes) {
    context_.out.add(process->row);
    for (const auto& [tid, thread] : process->threads) {
      context_.out.add(thread->row);
      repeat_open_regions(context_, *thread);
    }
  }
}

void Profiler::do_round(bool is_for_saving) {
  const RunSettings& settings = context_.settings;
  if (context_.out.file_is_full() || writer_.needs_new_file(context_.out.file())) start_file();
  for (const TreeRecord& record : collector_.living_processes_after(last_tree_serial_)) {
    last_tree_serial_ = record.serial;
    // The tree may still list a process that we have already seen end.
    const std::optional<ProcessStatus> status = read_process_status(record.pid);
    if (status && !status->zombie) {
      context_.out.add(
          follow(record.pid, record.parent, record.name, record.first_seen).process.row);
    }
  }
  if (is_for_saving) find_programs();
  // The order matters: what has ended by now has written all it ever will, and a thread has its
  // buffer before it hands over counters.
  for (auto& [pid, followed] : followed_) {
    followed.has_ended =
        followed.process.handle.may_have_ended() && followed.process.handle.has_ended();
  }
  const TickReading now = context_.clock.read();
  std::vector<HandedCounters> handed = counters_.receive();
  find_programs();
  for (auto& [pid, followed] : followed_) {
    if (followed.program != nullptr) followed.program->drain(now.ticks);
    if (followed.program != nullptr && (followed.has_ended || is_for_saving)) {
      followed.program->settle();
    }
    writer_.write(context_.out.take_full_batches());
  }
  if (experimenter_ != nullptr) experimenter_->advance(monotonic_now());
  for (HandedCounters& each : handed) take_counters(std::move(each), now.time);

  if (settings.probe.sample_period != 0 && settings.probe.categories.has(Category::kBlocked)) {
    const Nanoseconds period = settings.probe.sample_period - kSampledRoundPeriod / 2;
    blocked_samples_.run_if_due(now.time, period, [&] {
      for (auto& [pid, followed] : followed_) {
        if (followed.program == nullptr || followed.has_ended) continue;
        followed.program->sample_blocked_threads(now.time);
      }
    });
  }
  if (is_for_saving) {
    process_metrics_.make_due();
    node_metrics_.make_due();
  }
  process_metrics_.run_if_due(now.time, settings.metrics_period, [&] {
    for (auto& [pid, followed] : followed_) poll_process(followed, monotonic_now());
  });
  node_metrics_.run_if_due(now.time, settings.metrics_period,
                           [&] { node_.poll(context_, monotonic_now()); });
  devices_.record_readings(
      context_, [&](const auto& change) { collector_.update(change); }, now.time);
  retire_ended(now.time);

  if (is_for_saving || now.time - last_sealed_ >= collector_.cadence().save_period) {
    context_.out.seal(now.time);
    last_sealed_ = now.time;
  }
  writer_.write(context_.out.take_full_batches());
}

}  // namespace ringside
