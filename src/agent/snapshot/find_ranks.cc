#include "agent/snapshot/find_ranks.h"

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <sys/stat.h>

#include <map>
#include <set>

#include "base/environment.h"
#include "base/files.h"
#include "base/kept_settings.h"
#include "base/procfs.h"
#include "base/text.h"
#include "inspect/stacks/descriptors.h"

namespace ringside {
namespace {

struct Candidate {
  pid_t parent = 0;
  std::string variables;
  std::optional<int> rank{};
  // The launcher's variables that tell one job from another.
  std::string job{};
};
using Candidates = std::map<pid_t, Candidate>;

std::string job_of(std::string_view variables) {
  std::string job;
  for (const std::string_view name : kJobIdVariables) {
    job.append(find_setting(variables, name).value_or("")).append(" ");
  }
  return job.append(find_setting(variables, "MASTER_PORT").value_or(""));
}

// Of all processes.
class Parents {
 public:
  Parents() {
    for (const pid_t pid : list_processes()) {
      const std::optional<ProcessStatus> status = read_process_status(pid);
      if (status && !status->zombie) parents_[pid] = status->parent;
    }
  }

  const std::map<pid_t, pid_t>& all() const { return parents_; }

  bool descends_from(pid_t pid, pid_t ancestor) const {
    // Pids that were reused while we read can form a cycle.
    for (std::size_t steps = 0; pid != ancestor; ++steps) {
      const auto found = parents_.find(pid);
      if (found == parents_.end() || steps > parents_.size()) return false;
      pid = found->second;
    }
    return true;
  }

 private:
  std::map<pid_t, pid_t> parents_;
};

Candidates list_candidates(pid_t root, const Parents& parents) {
  // Under `srun --overlap`, this says which of the user's jobs is meant.
  const std::string_view own_job = root == 0 ? variable("SLURM_JOB_ID") : "";
  Candidates candidates;
  for (const auto& [pid, parent] : parents.all()) {
    struct stat status {};
    const std::string folder = fmt::format("/proc/{}", pid);
    const bool is_chosen = root != 0
                               ? parents.descends_from(pid, root)
                               : stat(folder.c_str(), &status) == 0 && status.st_uid == getuid();
    // The launcher that started us may have given us a rank too.
    if (!is_chosen || parents.descends_from(getpid(), pid) ||
        parents.descends_from(pid, getpid())) {
      continue;
    }
    Candidate candidate{parent, read_text(folder + "/environ")};
    if (!own_job.empty() && find_setting(candidate.variables, "SLURM_JOB_ID") != own_job) continue;
    candidate.rank = find_launcher_rank(candidate.variables);
    candidate.job = job_of(candidate.variables);
    candidates[pid] = std::move(candidate);
  }
  return candidates;
}

// A forked child has its parent's libraries, but not their threads.
bool has_group_threads(pid_t pid) {
  return std::ranges::any_of(list_threads(pid), [&](pid_t thread) {
    const std::string name = name_of_thread(pid, thread);
    return name.starts_with("pt_gloo") || name.starts_with("pt_nccl") || name.starts_with("gloo_");
  });
}

bool has_communication_library(pid_t pid) {
  const std::string map = read_text(fmt::format("/proc/{}/maps", pid));
  return std::ranges::any_of(std::array{"/libtorch_cpu", "/libnccl", "/librccl", "/libmpi"},
                             [&](const char* name) { return map.find(name) != std::string::npos; });
}

// PyTorch 2.4 does not name those threads, but a member has connections that it has not inherited.
std::vector<pid_t> find_connected(const Candidates& candidates, const Parents& parents) {
  std::vector<pid_t> found;
  for (const auto& [pid, each] : candidates) {
    const auto is_above = [&, own = pid](pid_t other) { return parents.descends_from(own, other); };
    if (!has_communication_library(pid) || std::ranges::any_of(found, is_above)) continue;
    if (!std::ranges::includes(Descriptors(each.parent).tcp_sockets(),
                               Descriptors(pid).tcp_sockets())) {
      found.push_back(pid);
    }
  }
  return found;
}

// Wrapper scripts, the program and its workers all have a rank's variables. The program is the
// first that communicates. A launcher under another has variables that its children do not keep.
std::vector<pid_t> choose_by_variables(const Candidates& candidates, const Parents& parents) {
  using Place = std::pair<std::string_view, int>;
  std::map<Place, std::vector<pid_t>> families;
  std::set<Place> launchers;
  for (const auto& [pid, each] : candidates) {
    if (!each.rank) continue;
    const Place place(each.job, each.rank.value_or(0));
    families[place].push_back(pid);
    const auto parent = candidates.find(each.parent);
    if (parent == candidates.end() || !parent->second.rank) continue;
    const Place parents_place(parent->second.job, parent->second.rank.value_or(0));
    if (parents_place != place) launchers.insert(parents_place);
  }
  std::vector<pid_t> chosen;
  for (auto& [place, family] : families) {
    if (launchers.contains(place)) continue;
    const auto depth = [&, &all = family](pid_t pid) {
      return std::ranges::count_if(all,
                                   [&](pid_t other) { return parents.descends_from(pid, other); });
    };
    // Before it has loaded a library, it is at the end of the wrappers.
    chosen.push_back(std::ranges::min(family, {}, [&](pid_t pid) {
      const bool communicates = has_communication_library(pid);
      return std::tuple(!has_group_threads(pid), !communicates,
                        communicates ? depth(pid) : -depth(pid));
    }));
  }
  return chosen;
}

std::string kept_variables(std::string_view variables) {
  std::string kept;
  for (const std::string_view entry : split(variables, '\0')) {
    const std::string_view name = entry.substr(0, entry.find('='));
    const auto is_among = [&](const auto& names) { return std::ranges::count(names, name) > 0; };
    if (is_among(kRankVariables) || is_among(kSizeVariables) || is_among(kJobIdVariables) ||
        is_communication_setting(name, entry)) {
      kept.append(entry).push_back('\0');
    }
  }
  return kept;
}

// torch.multiprocessing.spawn and Lightning start a node's ranks in their order, and tell them
// their ranks in other ways.
std::vector<FoundRank> number_in_order(const std::vector<pid_t>& members,
                                       const Candidates& candidates) {
  const std::string& variables = candidates.at(members.back()).variables;
  const int node = parse_integer<int>(find_setting(variables, "NODE_RANK").value_or(""))
                       .value_or(candidates.at(members.back()).rank.value_or(0));
  std::vector<FoundRank> ranks;
  for (const pid_t pid : members) {
    const std::int64_t rank = node * std::ssize(members) + std::ssize(ranks);
    ranks.push_back(
        {pid, fmt::format("RANK={}{}{}", rank, '\0', kept_variables(candidates.at(pid).variables)),
         true});
  }
  return ranks;
}

// `parts` has one pid of each job.
void require_one_job(const std::map<std::string, pid_t>& parts) {
  if (parts.size() <= 1) return;
  std::set<pid_t> pids;
  for (const auto& [job, pid] : parts) pids.insert(pid);
  throw std::runtime_error(fmt::format("{} jobs run here; choose one with --pid, such as {}",
                                       parts.size(), fmt::join(pids, " or ")));
}

}  // namespace

std::vector<FoundRank> find_ranks(pid_t root) {
  const Parents parents;
  if (root != 0 && !parents.all().contains(root)) {
    throw std::runtime_error(fmt::format("there is no process {}", root));
  }
  const Candidates candidates = list_candidates(root, parents);
  const std::vector<pid_t> chosen = choose_by_variables(candidates, parents);
  std::vector<pid_t> members;
  for (const auto& [pid, each] : candidates) {
    if (has_group_threads(pid)) members.push_back(pid);
  }
  if (members.empty() && chosen.size() <= 1) members = find_connected(candidates, parents);
  std::map<std::string, pid_t> jobs;
  std::vector<FoundRank> ranks;
  if (members.size() > chosen.size()) {
    for (const pid_t pid : members) {
      const pid_t parent = candidates.at(pid).parent;
      const pid_t starter =
          std::ranges::count(members, parent) > 0 ? candidates.at(parent).parent : parent;
      jobs.emplace(std::to_string(starter), starter);
    }
    ranks = number_in_order(members, candidates);
  } else {
    for (const pid_t pid : chosen) {
      jobs.emplace(candidates.at(pid).job, candidates.at(pid).parent);
      ranks.push_back({pid, kept_variables(candidates.at(pid).variables)});
    }
  }
  require_one_job(jobs);
  if (!ranks.empty()) return ranks;
  if (root != 0 && !read_file(fmt::format("/proc/{}/environ", root))) {
    throw_errno(fmt::format("cannot look at process {}", root));
  }
  throw std::runtime_error(fmt::format(
      "no rank runs {}: no process has RANK, SLURM_PROCID or an MPI launcher's variable",
      root != 0 ? fmt::format("under process {}", root) : "here as this user"));
}

}  // namespace ringside
