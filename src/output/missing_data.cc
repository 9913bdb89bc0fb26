#include "output/missing_data.h"

#include <fmt/format.h>

#include <map>

#include "format/cadence.h"
#include "format/recording.h"
#include "support/text.h"

namespace ringside {
namespace {

// What the attempts say of one folder's processes.
struct Presence {
  bool in_attempt = false;
  bool running = false;
  bool running_here = false;
};

// Those that may hold data of the attempt.
std::vector<std::pair<const Folder*, Presence>> folders_of(const Attempts& attempts,
                                                           const Job* job) {
  std::map<std::string_view, Presence> by_path;
  for (const Job& each : attempts.jobs) {
    for (const auto& process : each.processes) {
      Presence& presence = by_path[process->folder.native()];
      presence.in_attempt = presence.in_attempt || &each == job;
      presence.running = presence.running || process->running;
      presence.running_here = presence.running_here || process->running_here;
    }
  }
  std::vector<std::pair<const Folder*, Presence>> folders;
  for (const Folder& folder : attempts.folders) {
    const auto found = by_path.find(folder.path.native());
    if (found == by_path.end()) {
      folders.emplace_back(&folder, Presence{.running = job != nullptr && job->running});
    } else if (found->second.in_attempt) {
      folders.emplace_back(&folder, found->second);
    }
  }
  return folders;
}

std::string describe_missing_files(const Attempts& attempts, const Job* job) {
  const Folder* latest = nullptr;
  const auto end_of = [](const Folder* folder) {
    return folder->log.agent.heartbeat + folder->log.agent.epoch_offset;
  };
  for (const auto& [folder, presence] : folders_of(attempts, job)) {
    const AgentRecord& agent = folder->log.agent;
    if (agent.processes_unread > 0) {
      return fmt::format("{} on {} could not be read", counted(agent.processes_unread, "ring"),
                         agent.host);
    }
    // Its last state was read, or its rings were.
    if (agent.finished != 0 || presence.running_here) continue;
    if (folder->damaged_files > 0 && !(folder->may_be_mid_write && presence.running)) {
      return folder->problems.at(0);
    }
    if (agent.started != 0 && (latest == nullptr || end_of(folder) > end_of(latest)) &&
        !may_write_on(agent, presence.running)) {
      latest = folder;
    }
  }
  // Any that ends earlier shows by comparison with this one.
  if (latest == nullptr) return "";
  // The data does not show what an announced verdict was about.
  const bool has_verdict = !list_directory(latest->path.parent_path() / kVerdictsName).empty();
  if (!has_verdict && !lacks_last_state(*latest)) return "";
  return fmt::format("the state in {} ends before the job did", latest->path.filename().string());
}

std::string describe_missing_ranks(const Job& job) {
  const auto lacks_members = [&](const Communicator& communicator) {
    if (std::ssize(communicator.members) >= communicator.size ||
        communicator.witness() == Witness::kForming) {
      return false;
    }
    // The data of the others may be on its way.
    const Member& member = communicator.members.front();
    return !job.running ||
           job.last_observed - member.record->created > kLongestDelay + member.process->extra_lag;
  };
  if (std::ranges::any_of(job.communicators, lacks_members)) {
    return "the recording is missing the data of " + (job.missing_ranks.empty()
                                                          ? "some members of a communicator"
                                                          : describe_ranks(job.missing_ranks));
  }
  std::vector<int> early;
  for (const Rank& rank : job.ranks) {
    const Process& process = *rank.process;
    const StatusRecord& status = process.log.status;
    if (status.ended == 0 && !process.running &&
        job.last_observed - status.observed > kLongestDelay + process.extra_lag) {
      early.push_back(rank.number);
    }
  }
  return early.empty()
             ? ""
             : fmt::format("the data of {} ends before the job did", describe_ranks(early));
}

}  // namespace

std::string describe_missing_data(const Attempts& attempts, const Job* job) {
  const std::string files = describe_missing_files(attempts, job);
  return files.empty() && job != nullptr ? describe_missing_ranks(*job) : files;
}

}  // namespace ringside
