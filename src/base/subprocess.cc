#include "base/subprocess.h"

#include <spawn.h>
#include <sys/mman.h>
#include <sys/wait.h>

#include <cerrno>
#include <csignal>

#include "base/files.h"

namespace ringside {
namespace {

// Memory files stand in for pipes, so that neither side can block the other.
Descriptor memory_file(std::string_view content = {}) {
  Descriptor file(memfd_create("ringside", MFD_CLOEXEC));
  write_all(file.get(), content);
  lseek(file.get(), 0, SEEK_SET);
  return file;
}

std::string content_of(const Descriptor& file) {
  return read_text("/proc/self/fd/" + std::to_string(file.get()));
}

std::vector<std::string> environment_with(const std::vector<std::string>& added) {
  std::vector<std::string> variables;
  for (char** entry = environ; *entry != nullptr; ++entry) variables.emplace_back(*entry);
  for (const std::string& entry : added) {
    const std::string name = entry.substr(0, entry.find('=') + 1);
    std::erase_if(variables, [&](const std::string& old) { return old.starts_with(name); });
    variables.push_back(entry);
  }
  return variables;
}

}  // namespace

std::optional<CommandResult> run_command(const Command& command) {
  const Descriptor input = memory_file(command.input);
  const Descriptor output = memory_file();
  const Descriptor errors = memory_file();
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_adddup2(&actions, input.get(), STDIN_FILENO);
  posix_spawn_file_actions_adddup2(&actions, output.get(), STDOUT_FILENO);
  posix_spawn_file_actions_adddup2(&actions, errors.get(), STDERR_FILENO);

  sigset_t signals;
  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  posix_spawnattr_setflags(&attributes, (command.shares_process_group ? 0 : POSIX_SPAWN_SETPGROUP) |
                                            POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETSIGDEF);
  sigemptyset(&signals);
  posix_spawnattr_setsigmask(&attributes, &signals);
  sigfillset(&signals);
  posix_spawnattr_setsigdefault(&attributes, &signals);

  pid_t pid = 0;
  const std::vector<std::string> variables = environment_with(command.variables);
  const int error =
      posix_spawnp(&pid, command.arguments.at(0).c_str(), &actions, &attributes,
                   pointers_to(command.arguments).data(), pointers_to(variables).data());
  posix_spawn_file_actions_destroy(&actions);
  posix_spawnattr_destroy(&attributes);
  if (error != 0) {
    errno = error;
    return std::nullopt;
  }

  CommandResult result;
  const Nanoseconds deadline = monotonic_now() + command.timeout;
  while (waitpid(pid, &result.wait_status, WNOHANG) == 0) {
    if (!result.timed_out && monotonic_now() > deadline) {
      result.timed_out = true;
      kill(command.shares_process_group ? pid : -pid, SIGKILL);
    }
    sleep_for(2 * kMillisecond);
  }
  result.output = content_of(output);
  result.errors = content_of(errors);
  return result;
}

std::vector<char*> pointers_to(const std::vector<std::string>& strings) {
  std::vector<char*> pointers;
  pointers.reserve(strings.size() + 1);
  for (const std::string& text : strings) pointers.push_back(const_cast<char*>(text.c_str()));
  pointers.push_back(nullptr);
  return pointers;
}

}  // namespace ringside
