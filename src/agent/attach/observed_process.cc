#include "agent/attach/observed_process.h"

#include "base/text.h"

namespace ringside {
namespace {

// An idle thread gives up its ring, since few fit in the memory that a user may lock.
constexpr Nanoseconds kLongestIdleEvent = 2 * kSecond;
// No pthread_t is this. Without one, a blocked thread would be read again and again.
constexpr std::uint64_t kNoPythonThread = 1;

// For what is likeliest soon after `since`, as that a new program loads Python.
Nanoseconds backed_off(Nanoseconds since, Nanoseconds now) {
  return now + std::min(now - since, 2 * kSecond);
}

}  // namespace

ObservedProcess::ObservedProcess(ProfileContext& context, const ProcessRow& row, bool is_new)
    : context_(context),
      process_(row.pid),
      pid_(row.pid),
      metrics_(row.pid, is_new),
      status_file_(fmt::format("/proc/{}/stat", row.pid)) {
  process_.row = row;
  context.out.add(row);
}

Interpreter ObservedProcess::find_python() try {
  const Interpreter found = find_interpreter(pid_, context_.modules).value_or(Interpreter());
  if (found.layout == nullptr || found.layout == python::layout_of(found.layout->minor_version)) {
    return found;
  }
  throw std::runtime_error("its Python is free-threaded");
} catch (const std::runtime_error& error) {
  // A program that is starting or ending cannot be read for a moment.
  if (monotonic_now() - program_seen_ > kSecond / 4 && !has_ended()) {
    process_.note_problem(context_, fmt::format("it has no Python frames: {}", error.what()));
  }
  return {};
}

void ObservedProcess::follow_program(Nanoseconds now) {
  std::string identity = read_text(fmt::format("/proc/{}/auxv", pid_));
  if (identity.empty()) {
    if (program_ == nullptr && now - process_.row.started > kSecond / 4) {
      process_.note_problem(context_, "it is not sampled: it is another user's, or setuid");
    }
    return;
  }
  if (identity != program_identity_) {
    // What is left in the rings may be of either program.
    program_.reset();
    for (const auto& [tid, thread] : threads_) read_samples(tid, false);
    program_identity_ = std::move(identity);
    program_seen_ = newest_thread_ = next_search_ = next_match_ = now;
    interpreter_ = {};
  }
  if (interpreter_.runtime != 0 || now < next_search_) return;
  const std::string map = read_text(fmt::format("/proc/{}/maps", pid_));
  if (map.empty()) return;
  next_search_ = backed_off(program_seen_, now);
  interpreter_ = find_python();
  if (program_ == nullptr || interpreter_.runtime != 0) {
    program_ = std::make_unique<ObservedProgram>(context_, process_, map, interpreter_);
  }
}

void ObservedProcess::end_thread(pid_t tid, Nanoseconds now) {
  read_samples(tid, true);
  ThreadRow& row = threads_.at(tid).followed->row;
  row.ended = now;
  context_.out.add(row);
  process_.threads.erase(pid_t{row.tid});
  if (program_ != nullptr) program_->forget_thread(tid);
  threads_.erase(tid);
}

void ObservedProcess::follow_threads(Nanoseconds now) {
  const std::vector<pid_t> living = list_threads(pid_);
  for (auto next = threads_.begin(); next != threads_.end();) {
    const pid_t tid = next++->first;
    if (!std::ranges::binary_search(living, tid)) end_thread(tid, now);
  }
  for (const pid_t tid : living) {
    if (threads_.contains(tid)) continue;
    const pid_t own_tid = innermost_pid(tid);
    if (own_tid == 0) continue;
    threads_.try_emplace(tid, process_.thread(context_, own_tid, now),
                         fmt::format("/proc/{}/task/{}/schedstat", pid_, tid));
    newest_thread_ = next_match_ = now;
  }
}

void ObservedProcess::match_python_threads(Nanoseconds now) try {
  if (interpreter_.runtime == 0 || now < next_match_) return;
  next_match_ = backed_off(newest_thread_, now);
  const std::map<pid_t, std::uint64_t> found = find_python_threads(pid_, interpreter_);
  for (auto& [tid, thread] : threads_) {
    FollowedThread& followed = *thread.followed;
    if (found.contains(tid)) {
      followed.pthread = found.at(tid);
    } else if (followed.pthread == 0 && now - followed.first_seen > kSecond / 10) {
      followed.pthread = kNoPythonThread;
    }
  }
} catch (const std::system_error&) {
  // The process is ending.
  return;
}

void ObservedProcess::watch(pid_t tid, Thread& thread, Nanoseconds now) {
  const std::string schedule = thread.schedule_file.read();
  const Nanoseconds used =
      parse_integer<Nanoseconds>(std::string_view(schedule).substr(0, schedule.find(' ')))
          .value_or(0);
  const bool is_first = thread.cpu_time < 0;
  const Nanoseconds unsampled = is_first ? 0 : used - thread.cpu_time;
  if (is_first || thread.sampler) thread.cpu_time = used;
  // The kernel adds to that time only at a tick or a switch, and some kernels do not keep it.
  const auto runs = [&] { return !where_blocked(pid_, tid); };
  if (unsampled > 0 || ((is_first || used == 0) && runs())) thread.last_ran = now;
  if (thread.sampler && now - thread.last_ran > kLongestIdleEvent) read_samples(tid, true);
  if (thread.sampler || thread.last_ran != now) return;
  const ProbeSettings& probe = context_.settings.probe;
  if (probe.sample_clock == SampleClock::kPerf && now >= thread.next_try) {
    try {
      thread.sampler.emplace(tid, probe.sample_period);
      return;
    } catch (const std::system_error& error) {
      thread.next_try = now + kSecond;
      if (error.code().value() == ESRCH) return;
      process_.note_problem(
          context_, fmt::format("some running threads have no native frames: {}", error.what()));
    }
  }
  if (unsampled >= probe.sample_period && runs()) {
    program_->add_cpu_time(*thread.followed, unsampled, now);
    thread.cpu_time = used;
  }
}

void ObservedProcess::look(Nanoseconds now) {
  follow_program(now);
  if (program_ == nullptr) return;
  follow_threads(now);
  match_python_threads(now);
  for (auto& [tid, thread] : threads_) watch(tid, thread, now);
  program_->sample_blocked_threads(now);
}

void ObservedProcess::read_samples(pid_t tid, bool thread_has_ended) {
  Thread& thread = threads_.at(tid);
  if (!thread.sampler) return;
  // One thread must not keep us from the others, however fast its samples come.
  const Nanoseconds began = monotonic_now();
  while (const std::optional<PerfSample> sample = thread.sampler->next()) {
    if (program_ != nullptr) program_->add_sample(tid, *thread.followed, *sample);
    if (sample->time > began) break;
  }
  if (const std::uint64_t lost = thread.sampler->take_lost()) {
    process_.row.lost_samples += lost;
    context_.out.add(process_.row);
  }
  if (thread_has_ended) thread.sampler.reset();
}

void ObservedProcess::poll_metrics(Nanoseconds now) {
  const std::optional<ProcessStatus> status = parse_process_status(status_file_.read());
  if (!status) return;
  if (std::exchange(process_.row.name, status->name) != status->name) {
    context_.out.add(process_.row);
  }
  metrics_.poll(context_, process_, *status, now);
  for (const auto& [tid, thread] : threads_) {
    ThreadRow& row = thread.followed->row;
    const std::string name = name_of_thread(pid_, tid);
    if (!name.empty() && std::exchange(row.name, name) != name) context_.out.add(row);
  }
}

void ObservedProcess::finish(Nanoseconds ended) {
  while (!threads_.empty()) end_thread(threads_.begin()->first, ended);
  process_.row.ended = ended;
  context_.out.add(process_.row);
}

}  // namespace ringside
