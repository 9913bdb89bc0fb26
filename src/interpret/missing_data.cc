#include "interpret/missing_data.h"

#include <fmt/format.h>

#include <map>

#include "base/text.h"
#include "storage/cadence.h"
#include "storage/recording.h"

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
      Presence& presence = by_path[process->source.native()];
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

}  // namespace

std::string describe_cut_state(const Folder& folder) {
  return fmt::format("the state in {} ends before the job did", folder.path.filename().string());
}

std::string describe_missing_files(const Attempts& attempts, const Job* job) {
  const Folder* latest = nullptr;
  const auto end_of = [](const Folder* folder) { return folder->log.agent.epoch_heartbeat(); };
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
  return describe_cut_state(*latest);
}

std::vector<std::string> list_folder_problems(const Attempts& attempts) {
  constexpr std::size_t kMostNotes = 8;
  std::vector<std::string> problems;
  for (const Folder& folder : attempts.folders) {
    problems.insert(problems.end(), folder.problems.begin(), folder.problems.end());
    const AgentRecord& agent = folder.log.agent;
    if (agent.failed_writes > 0) {
      problems.push_back(fmt::format("{} writes to the recording failed on {}{}",
                                     agent.failed_writes, agent.host,
                                     agent.trace != 0 ? ", so its trace may have gaps" : ""));
    }
    if (agent.processes_dropped > 0) {
      problems.push_back(
          fmt::format("the agent on {} has dropped the data of the {} processes that ended first",
                      agent.host, agent.processes_dropped));
    }
    if (agent.processes_unread > 0) {
      problems.push_back(fmt::format("the agent on {} could not read the rings of {} processes",
                                     agent.host, agent.processes_unread));
    }
  }
  if (problems.size() > kMostNotes) {
    const std::size_t more = problems.size() - kMostNotes;
    problems.resize(kMostNotes);
    problems.push_back(fmt::format("{} more problems with the recording's files", more));
  }
  return problems;
}

}  // namespace ringside
