// Preloading this library is the same as putting `ringside run --` before the command. It is for
// those who can set a job's environment, but not its command.
//
// It starts before every other library, so that the program has done nothing when it is replaced.
// The C library has no environment yet, and may be any, as in a container.
#include <sys/auxv.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <string_view>

#include "base/environment.h"

extern "C" [[gnu::weak]] const char* gnu_get_libc_version();

namespace ringside::probe {
namespace {

using Program = std::array<char, 4096>;

char* value_in(char** variables, std::string_view name) {
  for (; *variables != nullptr; ++variables) {
    if (std::strncmp(*variables, name.data(), name.size()) == 0 &&
        (*variables)[name.size()] == '=') {
      return *variables + name.size() + 1;
    }
  }
  return nullptr;
}

// Takes this library off the list, so that the job's other programs are left alone. Returns the
// path of `ringside`, or "".
Program leave_preload_list(char* list) {
  constexpr std::string_view kOwnEnd = "/lib/libringside-autorun.so";
  constexpr std::string_view kProgramEnd = "/bin/ringside";
  Program program{};
  while (char* own_end = list != nullptr ? std::strstr(list, kOwnEnd.data()) : nullptr) {
    char* own = own_end;
    while (own != list && own[-1] != ':' && own[-1] != ' ') --own;
    if (own_end - own + kProgramEnd.size() < program.size()) {
      std::strcpy(std::copy(own, own_end, program.data()), kProgramEnd.data());  // NOLINT
    }
    const char* rest = own_end + kOwnEnd.size();
    rest += *rest != '\0' ? 1 : 0;
    std::memmove(own, rest, std::strlen(rest) + 1);
  }
  return program;
}

const char* file_name(const char* path) {
  const char* slash = std::strrchr(path, '/');
  return slash != nullptr ? slash + 1 : path;
}

// Null if starting it again would change its name, as that of a login shell.
const char* command_of(int count, char** arguments) {
  const auto* file = reinterpret_cast<const char*>(getauxval(AT_EXECFN));
  if (count < 1 || file == nullptr) return nullptr;
  // A command without a slash would be looked for in PATH.
  if (std::strcmp(file_name(file), file_name(arguments[0])) == 0) {
    return file != file_name(file) ? file : nullptr;
  }
  // A script follows its interpreter, which may have one option.
  for (int index = 1; index < std::min(count, 3); ++index) {
    if (std::strcmp(arguments[index], file) == 0) return arguments[0];
  }
  return nullptr;
}

// An image may lack a library that `ringside` needs.
bool can_start(char* program, char** variables) {
  const std::array<const char*, 3> arguments = {program, "--version", nullptr};
  const pid_t child = fork();
  if (child == 0) {
    close(STDOUT_FILENO);
    execve(program, const_cast<char**>(arguments.data()), variables);
    _exit(1);
  }
  int status = 1;
  return child > 0 && waitpid(child, &status, 0) == child && status == 0;
}

[[gnu::constructor]] void run_under_ringside(int count, char** arguments, char** variables) {
  // Only glibc passes these arguments.
  if (gnu_get_libc_version == nullptr) return;
  Program program = leave_preload_list(value_in(variables, "LD_PRELOAD"));
  const char* command = command_of(count, arguments);
  const char* setting = value_in(variables, "RINGSIDE_AUTORUN");
  // Such as a container's health check, or the shell of `kubectl exec`.
  const bool is_from_outside = getppid() == 0 && getpid() != 1;
  if (program[0] == '\0' || command == nullptr || is_from_outside ||
      (setting != nullptr && std::strcmp(setting, "0") == 0) ||
      std::strcmp(file_name(command), "ringside") == 0 || !can_start(program.data(), variables)) {
    return;
  }
  const std::array<const char*, 4> start = {program.data(), kAutorunCommand, "--", command};
  auto** words = static_cast<const char**>(alloca((start.size() + count) * sizeof(char*)));
  std::copy_n(arguments + 1, count, std::copy(start.begin(), start.end(), words));
  execve(program.data(), const_cast<char**>(words), variables);
}

}  // namespace
}  // namespace ringside::probe
