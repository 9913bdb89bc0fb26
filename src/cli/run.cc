#include <fmt/core.h>

#include <ctime>

#include "agent/supervisor.h"
#include "cli/commands.h"
#include "support/environment.h"
#include "support/machine.h"

namespace ringside {
namespace {

// The agents of one job must choose the same name without talking to each other.
std::string default_output() {
  const JobName job = launcher_job_name();
  if (job[0] != '\0') return fmt::format("ringside-{}", text_of(job));
  const std::time_t now = std::time(nullptr);
  std::array<char, 32> time{};
  std::strftime(time.data(), time.size(), "%Y%m%d-%H%M%S", std::localtime(&now));
  return fmt::format("ringside-{}-{}", text_of(time), getpid());
}

}  // namespace

void run_job(const RunOptions& options, std::span<char> own_arguments) {
  // "DIR/" and "DIR" are the same recording.
  const Path output = options.output.empty() ? default_output() : options.output;
  const Path absolute = std::filesystem::absolute(output);
  supervise({.command = options.command,
             .recording = absolute.has_filename() ? absolute : absolute.parent_path(),
             .trace = options.trace,
             .stall_after = static_cast<Nanoseconds>(options.stall_after_seconds * kSecond),
             .on_stall = options.on_stall == "kill" ? OnStall::kKill : OnStall::kReport,
             .on_verdict = options.on_verdict,
             .kernel_events = options.kernel_events},
            own_arguments);
}

}  // namespace ringside
