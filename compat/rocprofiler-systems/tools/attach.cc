// rocprof-sys-attach
#include <fmt/format.h>
#include <poll.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include <csignal>
#include <iostream>

#include "base/environment.h"
#include "base/procfs.h"
#include "base/text.h"
#include "command_line.h"
#include "config_files.h"
#include "tools.h"

namespace ringside::rocprofsys {
namespace {

constexpr std::string_view kAttachHelp = R"(-p PID [FLAGS]

Ringside's stand-in for the tool of that name. It samples a running process and its descendants with
`ringside attach`, until you press Enter.

  -p, --pid PID
  -o, --output PATH              Where the files go
  -F, --format perfetto,rocpd    Only these
      --detach-after SECONDS     In place of Enter

It also takes rocprof-sys-sample's variables and files of settings.
)";

void choose_formats(const Flag& flag, Settings& settings) {
  const Words formats = split_at_any(lower_case(flag.expect(1, 1)[0]), ",");
  for (const std::string& format : formats) {
    if (contains({"perfetto", "rocpd"}, format)) continue;
    throw std::runtime_error(fmt::format("{}: {} is not perfetto or rocpd", flag.name, format));
  }
  for (const auto& [name, format] : {std::pair("TRACE", "perfetto"), {"USE_ROCPD", "rocpd"}}) {
    settings.set(name, {fmt::format("{}", contains(formats, format)), Origin::kFlag, flag.name});
  }
  settings.set("PROFILE", {"false", Origin::kFile, ""});
}

// Returns whether the command has succeeded. Ctrl-C reaches it too, and ends it in good order.
bool sample_until_enter(const Words& command, bool awaits_enter) {
  const pid_t child = fork();
  if (child < 0) throw_errno("cannot start " + command[0]);
  if (child == 0) {
    prctl(PR_SET_PDEATHSIG, SIGTERM);
    _exit(become(command));
  }
  std::signal(SIGINT, SIG_IGN);
  if (awaits_enter) tell_user("press Enter to detach");
  pollfd enter{awaits_enter ? STDIN_FILENO : -1, POLLIN, 0};
  int status = 0;
  while (waitpid(child, &status, WNOHANG) == 0) {
    constexpr int kMilliseconds = 50;
    // Until it has made its recording, it is not ready for the signal.
    const bool is_ready = !list_directory(variable("RINGSIDE_RECORDING")).empty();
    if (poll(&enter, is_ready ? 1 : 0, kMilliseconds) <= 0) continue;
    std::string line;
    std::getline(std::cin, line);
    kill(child, SIGTERM);
    enter.fd = -1;
  }
  return status == 0;
}

}  // namespace

int attach(const Words& arguments) {
  const std::vector<Flag> flags = parse_flags(arguments);
  if (answer_help(flags, "rocprof-sys-attach", kAttachHelp)) return 0;
  Settings settings;
  std::string pid;
  std::string duration;
  for (const Flag& flag : flags) {
    if (flag.is("-p --pid")) {
      pid = flag.expect(1, 1)[0];
    } else if (flag.is("-o --output")) {
      settings.set("OUTPUT_PATH", {flag.expect(1, 1)[0], Origin::kFlag, flag.name});
    } else if (flag.is("-F --format")) {
      choose_formats(flag, settings);
    } else if (flag.is("--detach-after")) {
      duration = flag.expect(1, 1)[0];
    } else if (!flag.name.empty()) {
      warn_of_unknown_flag(flag, {"--pid", "--output", "--format", "--detach-after"});
    }
  }
  if (pid.empty()) throw std::runtime_error("a process is needed: rocprof-sys-attach -p PID");
  const std::optional<ProcessStatus> status =
      read_process_status(parse_integer<pid_t>(pid).value_or(0));
  if (!status) throw std::runtime_error("there is no process " + pid);
  const Words command = {status->name};
  complete_settings(settings, command);
  settings.warn_of_unsupported();
  // Each session needs a folder of its own, and several may begin within a minute.
  if (!settings.has("TIME_FORMAT")) settings.set("TIME_FORMAT", {"%F_%H.%M.%S", Origin::kFile, ""});
  if (!settings.has("OUTPUT_PATH")) {
    settings.set("OUTPUT_PATH", {"rocprof-sys-output", Origin::kFile, ""});
  }
  // The files are named after the process, whatever rank this shell has.
  for (const std::string_view name : kRankVariables) unsetenv(name.data());
  hand_over(settings, command);
  const Path recording = recording_path({settings, command})
                             .replace_filename(fmt::format("ringside-{}-{}", pid, getpid()));
  setenv("RINGSIDE_RECORDING", recording.c_str(), 1);
  setenv("RINGSIDE_JOB_PID", pid.c_str(), 1);
  unsetenv("RINGSIDE_AGENT");
  Words sample = {ringside_program(), "attach", "--pid=" + pid, "--output=" + recording.string(),
                  "--sample-rate=" + settings.text("SAMPLING_FREQ")};
  if (!duration.empty()) sample.push_back("--duration=" + duration);
  if (!sample_until_enter(sample, duration.empty())) return 1;
  write_files();
  return 0;
}

}  // namespace ringside::rocprofsys
