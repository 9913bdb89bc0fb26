#pragma once

#include <functional>
#include <memory>

#include "launch/channel.h"
#include "launch/settings.h"

namespace ringside {

struct AgentProcess {
  pid_t pid = 0;
  Channel channel;
  // Resources that the supervisor keeps alive while the job runs.
  std::shared_ptr<void> held;
  // Open with `--on-exit`. The agent holds it too, so the hook waits for a job that outlives us.
  Channel exit_hook;
};

// So that a pipe that the job closes really closes. Our own descriptors (close-on-exec) stay open.
void close_inherited_descriptors(int kept = -1);

// `ringside run`. The process that the user started stays small and single-threaded: it starts the
// agent and the job, passes on signals, and ends as the job did. Whatever befalls the agent or the
// recording, the job runs and its status is kept.
//
// `start_agent` also sets the job's environment. The agent may need `longest_hook` for a user's
// command.
[[noreturn]] void supervise(const RunSettings& settings,
                            const std::function<AgentProcess()>& start_agent,
                            Nanoseconds longest_hook);

}  // namespace ringside
