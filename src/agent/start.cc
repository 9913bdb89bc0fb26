#include <fmt/format.h>
#include <sys/prctl.h>
#include <sys/socket.h>

#include <cstring>

#include "agent/agent.h"
#include "agent/functions/patch_server.h"
#include "agent/profile/counters.h"
#include "agent/rings/recovery.h"
#include "base/text.h"
#include "launch/exit_hook.h"
#include "launch/job_environment.h"

namespace ringside {

namespace {

// Not "ringside": `pkill ringside` would signal the agent too, and look like a signal to the group.
constexpr std::string_view kAgentName = "rs-agent";

std::pair<Channel, Channel> connected_channels() {
  std::array<int, 2> sockets{};
  if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, sockets.data()) != 0) {
    throw_errno("cannot create a socket");
  }
  return {Channel(Descriptor(sockets[0])), Channel(Descriptor(sockets[1]))};
}

// The hook is a child of the agent, so that it is not taken for a process of the job.
void start_exit_hook(const RunSettings& settings, const Path& folder, Channel channel,
                     Descriptor& module_listener) {
  const pid_t pid = fork();
  if (pid < 0) tell_user(fmt::format("--on-exit is ignored: {}", std::strerror(errno)));
  if (pid != 0) return;
  // If the agent is killed, the job must be refused, and not wait for an answer.
  module_listener = {};
  prctl(PR_SET_NAME, "rs-on-exit");
  become_exit_hook(settings.on_exit, folder, std::move(channel));
}

}  // namespace

AgentProcess start_agent(const RunSettings& settings, std::span<char> own_arguments,
                         const VerdictGiver::Factory& make_verdict_giver) {
  const ProbeLibraries libraries = find_probe_libraries();
  const Path folder =
      settings.recording / fmt::format("{}-{:016x}", text_of(host_name()), random_id());
  auto [ours, theirs] = connected_channels();
  auto [to_hook, hooks_own] =
      settings.on_exit.empty() ? std::pair<Channel, Channel>() : connected_channels();
  // The rings that killed runs have left may be what fills the node's storage.
  if (node_local_root() == nullptr) sweep_stale_rings();
  RingDirectory rings = RingDirectory::create(folder, first_agent_record(settings, {}));
  Descriptor counter_listener =
      settings.probe.counter_count > 0 ? listen_for_counters(rings.path()) : Descriptor();
  Descriptor module_listener =
      settings.functions.has_native() ? listen_for_modules(rings.path()) : Descriptor();

  const pid_t supervisor = getpid();
  const pid_t pid = fork();
  if (pid < 0) throw_errno("cannot start the agent");
  if (pid > 0) {
    rings.announce_agent(pid);
    set_job_environment(settings, libraries, rings.path());
    // We share the lock, so that no sweep takes the rings from under a job whose agent was killed.
    return {pid, std::move(ours), std::make_shared<RingDirectory>(std::move(rings)),
            std::move(to_hook)};
  }
  try {
    ours = {};
    close_inherited_descriptors();
    prctl(PR_SET_NAME, kAgentName.data());
    std::fill(own_arguments.begin(), own_arguments.end(), '\0');
    kAgentName.copy(own_arguments.data(), own_arguments.size() - 1);
    if (hooks_own.is_open()) {
      start_exit_hook(settings, folder, std::move(hooks_own), module_listener);
    }
    run_agent(settings, folder, std::move(rings), supervisor, std::move(theirs),
              std::move(counter_listener), std::move(module_listener), make_verdict_giver);
  } catch (const std::exception& error) {
    tell_user(
        fmt::format("the agent has failed, and the job goes on without it: {}", error.what()));
  }
  _exit(0);
}

}  // namespace ringside
