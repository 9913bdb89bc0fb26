// Sorts processes into jobs.
#include <algorithm>
#include <map>
#include <numeric>
#include <set>
#include <unordered_map>

#include "base/disjoint_sets.h"
#include "base/machine.h"
#include "model/build/rendezvous.h"

namespace ringside {

namespace {

// Processes that share communicators, directly or not. This needs no clock.
std::vector<Builders> connected_groups(Builders processes,
                                       const std::vector<Communicator>& communicators) {
  DisjointSets sets(processes.size());
  std::unordered_map<const Process*, std::size_t> index_of(processes.size());
  for (const ProcessBuilder& each : processes) {
    index_of.emplace(each.process.get(), index_of.size());
  }
  for (const Communicator& communicator : communicators) {
    for (const Member& member : communicator.members) {
      sets.join(index_of[member.process], index_of[communicator.members.front().process]);
    }
  }
  std::vector<Builders> groups(processes.size());
  for (std::size_t index = 0; index < processes.size(); ++index) {
    groups[sets.lowest_with(index)].push_back(std::move(processes[index]));
  }
  std::erase_if(groups, [](const Builders& group) { return group.empty(); });
  return groups;
}

std::string launch_key(const Process& process) {
  std::string key = std::to_string(process.launcher);
  for (const std::string_view name : kJobIdVariables) key += process.setting(name).value_or("-");
  for (const std::string_view name : kRestartVariables) key += process.setting(name).value_or("-");
  return key;
}

// Moves out those that `belongs` holds for, in their order.
template <class Predicate>
Builders take_if(Builders& processes, Predicate belongs) {
  const auto first =
      std::stable_partition(processes.begin(), processes.end(),
                            [&](const auto& each) { return !belongs(*each.process); });
  Builders taken(std::make_move_iterator(first), std::make_move_iterator(processes.end()));
  processes.erase(first, processes.end());
  return taken;
}

// Groups that share no communicator are still one job if a launcher started them together.
struct Launch {
  explicit Launch(Builders group)
      : processes(std::move(group)), key(launch_key(*processes[0].process)) {
    for (const ProcessBuilder& each : processes) {
      if (const auto rank = each.process->launcher_rank()) ranks.insert(*rank);
      last_observed = std::max(last_observed, each.process->observed);
    }
  }

  bool can_absorb(const Launch& later) const {
    const auto is_numbered = [](const Launch& launch) {
      return launch.ranks.size() == launch.processes.size();
    };
    return key == later.key && is_numbered(*this) && is_numbered(later) &&
           later.processes[0].process->started < last_observed &&
           std::ranges::none_of(later.ranks, [&](int rank) { return ranks.contains(rank); });
  }

  void absorb(Launch later) {
    ranks.merge(later.ranks);
    last_observed = std::max(last_observed, later.last_observed);
    std::ranges::move(later.processes, std::back_inserter(processes));
  }

  // Returns whether there can be any.
  bool look_for_absent_members(Builders& bystanders) {
    const auto has_rendezvous = [](const ProcessBuilder& each) {
      return !each.memberships.empty() && each.memberships.back().is_rendezvous;
    };
    if (std::ranges::none_of(processes, has_rendezvous)) return false;
    add_absent_members(processes, take_if(bystanders, [&](const Process& process) {
                         return !ranks.empty() && launch_key(process) == key &&
                                process.started <= last_observed;
                       }));
    return true;
  }

  Builders processes;
  std::string key;
  std::set<int> ranks;
  Nanoseconds last_observed = 0;
};

// Whether data from another machine is recent can be told once its clock is tied to this one's.
void find_running_remote_processes(Job& job) {
  const BootId boot = boot_id();
  const auto is_local = [&](const auto& process) { return process->boot == text_of(boot); };
  const auto local = std::ranges::find_if(job.processes, is_local);
  if (local == job.processes.end()) return;
  const Nanoseconds now = epoch_now() + (*local)->clock_correction;
  for (const auto& process : job.processes) {
    if (!is_local(process)) process->running = process->seems_to_run_at(now);
  }
}

Job build_job(Builders processes, std::vector<Communicator> communicators) {
  Job job;
  job.communicators = std::move(communicators);
  align_clocks(processes, job.communicators);
  identify_ranks(processes, job);
  hand_over(std::move(processes), job);
  find_running_remote_processes(job);
  job.started = kNever;
  for (const auto& process : job.processes) {
    job.started = std::min(job.started, process->started);
    job.last_observed = std::max(job.last_observed, process->observed);
    job.running = job.running || process->running;
  }
  return job;
}

bool communicates(const Job& job) {
  return !job.is_watched() ||
         std::ranges::any_of(job.communicators, [](const auto& each) { return each.size > 1; }) ||
         std::ranges::any_of(job.ranks, [](const Rank& rank) { return !rank.operations.empty(); });
}

}  // namespace

std::vector<Job> build_jobs(std::vector<ProcessBuilder> processes) {
  std::ranges::stable_sort(processes, {}, [](const auto& each) { return each.process->started; });
  Builders bystanders = take_if(processes, std::mem_fn(&Process::is_bystander));
  add_rendezvous(processes);
  std::vector<Launch> launches;
  std::vector<Communicator> communicators = match_communicators(processes);
  for (Builders& group : connected_groups(std::move(processes), communicators)) {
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
  std::vector<Job> jobs;
  for (Launch& launch : launches) {
    if (launch.look_for_absent_members(bystanders) || launches.size() > 1) {
      communicators = match_communicators(launch.processes);
    }
    Job job = build_job(std::move(launch.processes), std::exchange(communicators, {}));
    if (communicates(job)) jobs.push_back(std::move(job));
  }
  return jobs;
}

}  // namespace ringside
