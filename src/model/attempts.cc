#include "model/attempts.h"

#include <algorithm>
#include <map>
#include <numeric>
#include <set>
#include <unordered_map>
#include <unordered_set>

#include "format/cadence.h"
#include "model/clocks.h"
#include "model/communicators.h"
#include "model/creations.h"
#include "model/launcher_ids.h"
#include "model/ranks.h"
#include "support/environment.h"
#include "support/parallel.h"

namespace ringside {
namespace {

// Agents write twice a second. One that was heard from this recently is taken to be running.
constexpr Nanoseconds kRecently = 3 * kSecond;

Processes take_processes(Folder& folder, const std::set<std::uint64_t>& running_here) {
  const Nanoseconds now = epoch_now();
  const AgentRecord& agent = folder.log.agent;
  const auto node = folder.log.node == NodeLog()
                        ? nullptr
                        : std::make_shared<const NodeLog>(std::move(folder.log.node));
  Processes processes;
  for (auto& [id, log] : folder.log.processes) {
    if (log.identity.started == 0) continue;
    Process& process = *processes.emplace_back(std::make_unique<Process>());
    process.id = id;
    process.folder = folder.path;
    process.log = std::move(log);
    process.node = node;
    shift_times(process.log, process.log.identity.epoch_offset);
    const auto since_epoch = [&](Nanoseconds time) {
      return time != 0 ? time + agent.epoch_offset : 0;
    };
    process.signalled = since_epoch(agent.signalled);
    process.last_signalled = since_epoch(agent.last_signalled);
    process.killed = since_epoch(agent.killed);
    process.stall_after = agent.stall_after;
    process.extra_lag = extra_lag_of(agent);
    process.running_here = running_here.contains(id);
    const StatusRecord& status = process.log.status;
    process.running =
        process.running_here ||
        (status.ended == 0 && std::abs(now - status.observed) < kRecently + process.extra_lag);
  }
  folder.log.processes.clear();
  return processes;
}

Processes take_processes(Recording& recording) {
  std::vector<Processes> by_folder(recording.folders.size());
  for_each_in_parallel(by_folder.size(), [&](std::size_t index) {
    by_folder[index] = take_processes(recording.folders[index], recording.running_here);
  });
  Processes processes = joined(std::move(by_folder));
  // The same folder may have been copied in twice.
  std::unordered_set<std::uint64_t> seen(processes.size());
  std::erase_if(processes, [&](const auto& process) { return !seen.insert(process->id).second; });
  std::sort(processes.begin(), processes.end(), [](const auto& left, const auto& right) {
    return left->log.identity.started < right->log.identity.started;
  });
  return processes;
}

// Processes that share communicators, directly or not. This needs no clock.
std::vector<Processes> connected_groups(Processes processes) {
  std::unordered_map<const Process*, std::size_t> index_of(processes.size());
  for (std::size_t index = 0; index < processes.size(); ++index) {
    index_of[processes[index].get()] = index;
  }
  std::vector<std::size_t> parent(processes.size());
  std::iota(parent.begin(), parent.end(), 0);
  const auto root = [&](std::size_t index) {
    while (parent[index] != index) index = parent[index] = parent[parent[index]];
    return index;
  };
  for (const Communicator& communicator : match_communicators(processes)) {
    for (const Member& member : communicator.members) {
      const std::size_t one = root(index_of[member.process]);
      const std::size_t other = root(index_of[communicator.members.front().process]);
      parent[std::max(one, other)] = std::min(one, other);
    }
  }
  std::map<std::size_t, Processes> by_root;
  for (std::size_t index = 0; index < processes.size(); ++index) {
    by_root[root(index)].push_back(std::move(processes[index]));
  }
  std::vector<Processes> groups;
  groups.reserve(by_root.size());
  for (auto& [first, group] : by_root) groups.push_back(std::move(group));
  return groups;
}

std::string launch_key(const Process& process) {
  std::string key = std::to_string(process.log.identity.launcher);
  for (const std::string_view name : kJobIdVariables) key += process.setting(name).value_or("-");
  for (const std::string_view name : kRestartVariables) key += process.setting(name).value_or("-");
  return key;
}

// Moves out those that `belongs` holds for, in their order.
template <class Predicate>
Processes take_if(Processes& processes, Predicate belongs) {
  const auto first = std::stable_partition(processes.begin(), processes.end(),
                                           [&](const auto& process) { return !belongs(*process); });
  Processes taken(std::make_move_iterator(first), std::make_move_iterator(processes.end()));
  processes.erase(first, processes.end());
  return taken;
}

// Groups that share no communicator are still one attempt if a launcher started them together.
struct Launch {
  explicit Launch(Processes group) : processes(std::move(group)), key(launch_key(*processes[0])) {
    for (const auto& process : processes) {
      if (const auto rank = process->launcher_rank()) ranks.insert(*rank);
      last_observed = std::max(last_observed, process->log.status.observed);
    }
  }

  bool can_absorb(const Launch& later) const {
    const auto is_numbered = [](const Launch& launch) {
      return launch.ranks.size() == launch.processes.size();
    };
    return key == later.key && is_numbered(*this) && is_numbered(later) &&
           later.processes[0]->log.identity.started < last_observed &&
           std::none_of(later.ranks.begin(), later.ranks.end(),
                        [&](int rank) { return ranks.contains(rank); });
  }

  void absorb(Launch later) {
    ranks.merge(later.ranks);
    last_observed = std::max(last_observed, later.last_observed);
    for (auto& process : later.processes) processes.push_back(std::move(process));
  }

  void look_for_absentees(Processes& bystanders) {
    const auto is_forming = [](const auto& process) {
      const Table<CommunicatorRecord>& communicators = process->log.communicators;
      return !communicators.empty() &&
             communicators[communicators.size() - 1].witness == Witness::kForming;
    };
    if (std::none_of(processes.begin(), processes.end(), is_forming)) return;
    Processes own = take_if(bystanders, [&](const Process& process) {
      return !ranks.empty() && launch_key(process) == key &&
             process.log.identity.started <= last_observed;
    });
    seat_absentees(processes, std::move(own));
  }

  Processes processes;
  std::string key;
  std::set<int> ranks;
  Nanoseconds last_observed = 0;
};

// Whether data from another machine is recent can be told once its clock is tied to this one's.
void judge_remote_processes(Job& job) {
  const BootId boot = boot_id();
  const auto is_local = [&](const auto& process) {
    return process->log.identity.boot == text_of(boot);
  };
  const auto local = std::find_if(job.processes.begin(), job.processes.end(), is_local);
  if (local == job.processes.end()) return;
  const Nanoseconds now = epoch_now() + (*local)->clock_correction;
  for (const auto& process : job.processes) {
    const StatusRecord& status = process->log.status;
    if (is_local(process)) continue;
    process->running =
        status.ended == 0 && std::abs(now - status.observed) < kRecently + process->extra_lag;
  }
}

Job build_job(Processes processes) {
  Job job;
  job.processes = std::move(processes);
  job.communicators = match_communicators(job.processes);
  align_clocks(job);
  judge_remote_processes(job);
  identify_ranks(job);
  job.started = kNever;
  for (const auto& process : job.processes) {
    job.started = std::min(job.started, process->log.identity.started);
    job.last_observed = std::max(job.last_observed, process->log.status.observed);
    job.running = job.running || process->running;
  }
  return job;
}

bool communicates(const Job& job) {
  return std::any_of(job.communicators.begin(), job.communicators.end(),
                     [](const Communicator& communicator) { return communicator.size > 1; }) ||
         std::any_of(job.ranks.begin(), job.ranks.end(),
                     [](const Rank& rank) { return !rank.calls.empty(); });
}

}  // namespace

Attempts build_attempts(Recording recording) {
  Processes processes = take_processes(recording);
  tell_launchers_apart(processes);
  Processes bystanders = take_if(
      processes, [](const Process& process) { return process.log.identity.is_bystander != 0; });
  add_forming_communicators(processes);
  std::vector<Launch> launches;
  for (Processes& group : connected_groups(std::move(processes))) {
    Launch launch(std::move(group));
    const auto earlier = std::find_if(launches.rbegin(), launches.rend(), [&](const Launch& other) {
      return other.can_absorb(launch);
    });
    if (earlier != launches.rend()) {
      earlier->absorb(std::move(launch));
    } else {
      launches.push_back(std::move(launch));
    }
  }
  Attempts attempts;
  for (Launch& launch : launches) {
    launch.look_for_absentees(bystanders);
    Job job = build_job(std::move(launch.processes));
    if (communicates(job)) attempts.jobs.push_back(std::move(job));
  }
  attempts.folders = std::move(recording.folders);
  return attempts;
}

}  // namespace ringside
