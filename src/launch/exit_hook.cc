#include "launch/exit_hook.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/wait.h>

#include <csignal>
#include <cstring>

#include "base/procfs.h"
#include "base/text.h"

namespace ringside {
namespace {

// The job's pid, or 0 if none was started.
pid_t wait_for_end_of_job(Channel& channel) {
  pid_t job = 0;
  while (channel.is_open()) {
    const std::optional<Message> message = channel.receive(3600 * kSecond);
    if (message && message->kind == Message::Kind::kJobEnded) break;
    if (message) job = message->pid;
  }
  return job;
}

void run_exit_command(const std::string& command) {
  const pid_t pid = fork();
  if (pid == 0) {
    sigset_t none;
    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, nullptr);
    // Standard output is the job's alone.
    dup2(STDERR_FILENO, STDOUT_FILENO);
    execl("/bin/sh", "sh", "-c", command.c_str(), nullptr);
    _exit(127);
  }
  int status = 0;
  if (pid < 0 || waitpid(pid, &status, 0) < 0) {
    tell_user(fmt::format("cannot start the --on-exit command: {}", std::strerror(errno)));
  } else if (status != 0) {
    tell_user("the --on-exit command " + describe_wait_status(status));
  }
}

}  // namespace

void become_exit_hook(const std::string& command, const Path& folder, Channel channel) {
  setsid();
  // The inherited descriptors include the lock that marks the rings as still in use.
  close_descriptors_except(channel.descriptor());
  if (const pid_t job = wait_for_end_of_job(channel); job > 0) {
    setenv("RINGSIDE_RECORDING", folder.parent_path().c_str(), 1);
    setenv("RINGSIDE_AGENT", folder.filename().c_str(), 1);
    setenv("RINGSIDE_JOB_PID", std::to_string(job).c_str(), 1);
    run_exit_command(command);
  }
  _exit(0);
}

void await_exit_hook(Channel& channel) {
  sigset_t interrupt;
  sigemptyset(&interrupt);
  sigaddset(&interrupt, SIGINT);
  sigaddset(&interrupt, SIGTERM);
  const timespec no_time{};
  // Signals that are pending now were meant for the job: `timeout` sends its signal twice.
  while (sigtimedwait(&interrupt, nullptr, &no_time) > 0) {
  }
  channel.send({Message::Kind::kJobEnded});
  while (channel.is_open()) {
    channel.receive(50 * kMillisecond);
    if (channel.is_open() && sigtimedwait(&interrupt, nullptr, &no_time) > 0) {
      return tell_user("the --on-exit command goes on in the background");
    }
  }
}

}  // namespace ringside
