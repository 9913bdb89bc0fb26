#include "launch/supervisor.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include <csignal>

#include "base/environment.h"
#include "base/procfs.h"
#include "base/subprocess.h"
#include "base/text.h"
#include "launch/exit_hook.h"

namespace ringside {
namespace {

constexpr Nanoseconds kLongestWaitForReply = 500 * kMillisecond;
// For the last write and verdict. A frozen file system must not keep the job from ending.
constexpr Nanoseconds kLongestWaitForAgent = 10 * kSecond;
// The signal state that the job must inherit unchanged.
struct InheritedSignals {
  sigset_t mask{};
  struct sigaction on_child {};
};

InheritedSignals take_over_signals() {
  InheritedSignals inherited;
  sigset_t all;
  sigfillset(&all);
  sigprocmask(SIG_SETMASK, &all, &inherited.mask);
  // If SIGCHLD is ignored, children vanish without a status.
  struct sigaction by_default {};
  sigaction(SIGCHLD, &by_default, &inherited.on_child);
  return inherited;
}

// Files of ours must not land on a standard stream that the job is to find closed.
void occupy_closed_streams() {
  for (int number = 0; number <= STDERR_FILENO; ++number) {
    if (fcntl(number, F_GETFD) < 0) open("/dev/null", O_RDWR | O_CLOEXEC);
  }
}

[[noreturn]] void become_job(const RunSettings& settings, const InheritedSignals& inherited) {
  const std::vector<char*> arguments = pointers_to(settings.command);
  sigaction(SIGCHLD, &inherited.on_child, nullptr);
  sigprocmask(SIG_SETMASK, &inherited.mask, nullptr);
  execvp(arguments[0], arguments.data());
  // The statuses that shells use.
  const int error = errno;
  tell_user(fmt::format("cannot run {}: {}", arguments[0], std::strerror(error)));
  _exit(error == ENOENT ? 127 : 126);
}

bool is_stop_signal(int number) {
  return number == SIGTSTP || number == SIGTTIN || number == SIGTTOU;
}

// Lets a blocked signal have its default effect on this process.
void raise_unblocked(int number) {
  sigset_t one;
  sigemptyset(&one);
  sigaddset(&one, number);
  std::signal(number, SIG_DFL);
  std::raise(number);
  sigprocmask(SIG_UNBLOCK, &one, nullptr);
  sigprocmask(SIG_BLOCK, &one, nullptr);
}

class Supervisor {
 public:
  Supervisor(pid_t job, AgentProcess agent) : job_(job), agent_(std::move(agent)) {}

  int wait_for_job() {
    sigset_t all;
    sigfillset(&all);
    for (;;) {
      siginfo_t signal{};
      if (sigwaitinfo(&all, &signal) < 0) continue;
      if (signal.si_signo != SIGCHLD) pass_on(signal);
      if (const std::optional<int> status = collect_children()) return *status;
      // The shell sees only us, so we stop once we have had a stop signal and the job has stopped.
      if (stop_signal_ != 0 && job_is_stopped_) raise_unblocked(std::exchange(stop_signal_, 0));
    }
  }

  void wait_for_agent(Nanoseconds timeout) {
    agent_.channel.send({Message::Kind::kJobEnded});
    const std::optional<Message> done = await(Message::Kind::kDone, 0, timeout);
    if (done && done->number == 0) waitpid(agent_.pid, nullptr, 0);
    if (!done && agent_.channel.is_open()) tell_user("the recording is still being written");
  }

  bool job_was_killed() const { return job_was_killed_; }

 private:
  std::optional<Message> await(Message::Kind kind, Nanoseconds time, Nanoseconds timeout) {
    const Nanoseconds deadline = monotonic_now() + timeout;
    while (agent_.channel.is_open() && monotonic_now() < deadline) {
      const std::optional<Message> message = agent_.channel.receive(deadline - monotonic_now());
      job_was_killed_ = job_was_killed_ || (message && message->kind == Message::Kind::kKilledJob);
      if (message && message->kind == kind && message->time == time) return message;
    }
    return std::nullopt;
  }

  bool was_sent_to_group(const siginfo_t& signal) {
    const bool from_kernel = signal.si_code > 0;
    const Nanoseconds now = monotonic_now();
    agent_.channel.send(
        {Message::Kind::kSignalled, signal.si_signo, from_kernel ? 0 : signal.si_pid, now});
    if (const auto answer = await(Message::Kind::kSignalReply, now, kLongestWaitForReply)) {
      return answer->number != 0;
    }
    // Without the agent's reply, only the terminal's signals are known to reach the whole group.
    const int number = signal.si_signo;
    return from_kernel &&
           (number == SIGINT || number == SIGQUIT || number == SIGWINCH || is_stop_signal(number));
  }

  void pass_on(const siginfo_t& signal) {
    const int number = signal.si_signo;
    const pid_t sender = signal.si_code <= 0 ? signal.si_pid : 0;
    if (sender == getpid()) return;  // SIGPIPE, from a message of ours.
    if (is_stop_signal(number) || number == SIGCONT) stop_signal_ = number == SIGCONT ? 0 : number;
    const bool to_group = was_sent_to_group(signal);
    if (to_group && (sender == job_ || getpgid(job_) == getpgrp())) return;
    // A job that signals its parent means to signal our parent.
    const pid_t target = sender == job_ ? getppid() : job_;
    if (target <= 0) return;
    if (signal.si_code == SI_QUEUE) {
      sigqueue(target, number, signal.si_value);
    } else {
      kill(target, number);
    }
  }

  std::optional<int> collect_children() {
    std::optional<int> job_status;
    int status = 0;
    for (pid_t pid = 0; (pid = waitpid(-1, &status, WNOHANG | WUNTRACED | WCONTINUED)) > 0;) {
      if (pid == job_) job_is_stopped_ = WIFSTOPPED(status);
      if (WIFSTOPPED(status) || WIFCONTINUED(status)) continue;
      if (pid == job_) job_status = status;
      if (pid != agent_.pid) agent_.channel.send({Message::Kind::kCollected, status, pid});
      if (pid == agent_.pid && WIFSIGNALED(status)) {
        tell_user(fmt::format(
            "the agent {}; the job goes on, and `ringside why` on this node can still read it",
            describe_wait_status(status)));
      }
    }
    return job_status;
  }

  pid_t job_;
  AgentProcess agent_;
  int stop_signal_ = 0;
  bool job_is_stopped_ = false;
  bool job_was_killed_ = false;
};

[[noreturn]] void end_like(int status) {
  if (!WIFSIGNALED(status)) _exit(WEXITSTATUS(status));
  // Our core would overwrite the job's.
  prctl(PR_SET_DUMPABLE, 0);
  raise_unblocked(WTERMSIG(status));
  // The first process of a container cannot kill itself.
  _exit(128 + WTERMSIG(status));
}

}  // namespace

void close_inherited_descriptors(int kept) {
  for (const int number : list_descriptors()) {
    if (number != kept && fcntl(number, F_GETFD) == 0) close(number);
  }
  const Descriptor null(open("/dev/null", O_RDWR | O_CLOEXEC));
  dup2(null.get(), STDIN_FILENO);
  dup2(null.get(), STDOUT_FILENO);
}

void supervise(const RunSettings& settings, const std::function<AgentProcess()>& start_agent,
               Nanoseconds longest_hook) {
  occupy_closed_streams();
  const InheritedSignals inherited = take_over_signals();
  AgentProcess agent;
  try {
    agent = start_agent();
  } catch (const std::exception& error) {
    tell_user(fmt::format("{}; the job runs without being recorded", error.what()));
    become_job(settings, inherited);
  }
  // Processes that detach from their parents then stay in the tree.
  prctl(PR_SET_CHILD_SUBREAPER, 1);
  const pid_t job = fork();
  // The job says so itself, because we may be killed at any moment.
  if (job == 0) agent.channel.send({Message::Kind::kJobStarted, 0, getpid()});
  if (job <= 0) become_job(settings, inherited);

  // If PMI_FD closes, MPICH's launcher kills all ranks, and us before we have saved how ours ended.
  close_inherited_descriptors(parse_integer<int>(variable("PMI_FD")).value_or(-1));
  Channel exit_hook = std::move(agent.exit_hook);
  if (exit_hook.is_open()) exit_hook.send({Message::Kind::kJobStarted, 0, job});
  Supervisor supervisor(job, std::move(agent));
  const int status = supervisor.wait_for_job();
  supervisor.wait_for_agent(kLongestWaitForAgent + longest_hook);
  if (exit_hook.is_open()) await_exit_hook(exit_hook);
  // A job that we had to end has not succeeded, even if it shut down in good order.
  end_like(status == 0 && supervisor.job_was_killed() ? SIGTERM : status);
}

}  // namespace ringside
