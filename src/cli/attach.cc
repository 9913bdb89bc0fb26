#include <fmt/format.h>

#include "agent/attach/attach.h"
#include "base/text.h"
#include "cli/commands.h"

namespace ringside {

int attach_to_process(const AttachOptions& options) {
  const Path recording =
      options.recording.empty() ? fmt::format("ringside-{}", options.pid) : options.recording;
  const bool has_end = options.duration_seconds > 0;
  const Nanoseconds duration = has_end ? from_seconds(options.duration_seconds) : kNever;
  attach_and_sample({options.pid, recording, from_seconds(1 / options.sample_rate), duration}, [&] {
    tell_user(fmt::format("sampling process {} and its descendants into {}, {}", options.pid,
                          recording.string(),
                          has_end ? "for " + describe_duration(duration) : "until Ctrl-C"));
  });
  return 0;
}

}  // namespace ringside
