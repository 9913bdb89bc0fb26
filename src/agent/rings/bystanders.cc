#include "agent/rings/bystanders.h"

#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "base/environment.h"
#include "base/files.h"

namespace ringside {
namespace {

constexpr std::size_t kMostEndedBystanders = 256;

std::string launcher_variables(pid_t pid) {
  const std::string all = read_text(fmt::format("/proc/{}/environ", pid));
  std::string kept;
  const auto keep = [&](const auto& names) {
    for (const std::string_view name : names) {
      if (const auto value = find_setting(all, name)) {
        kept += fmt::format("{}={}{}", name, *value, '\0');
      }
    }
  };
  keep(kRankVariables);
  if (kept.empty()) return kept;
  keep(kRestartVariables);
  keep(kJobIdVariables);
  return kept;
}

bool only_starts_others(pid_t pid) {
  static const std::set<std::string> names = {"sh",   "bash", "dash",    "zsh", "ksh",
                                              "tcsh", "time", "timeout", "uv"};
  return names.contains(read_link(fmt::format("/proc/{}/exe", pid)).filename());
}

// The program behind a rank's wrapper scripts.
pid_t program_under(pid_t pid, const Table<TreeRecord>& tree) {
  for (const TreeRecord& process : tree) {
    if (process.parent == pid && process.ended == 0 && only_starts_others(pid)) pid = process.pid;
  }
  return pid;
}

// Two launchers under one agent give out the same ranks.
std::string place_in_job(const IdentityRecord& identity) {
  std::string place = std::to_string(find_launcher_rank(identity.environment).value_or(-1));
  for (const std::string_view name : kJobIdVariables) {
    place.append(" ").append(find_setting(identity.environment, name).value_or(""));
  }
  return place;
}

void drop_needless(AgentLog& log) {
  std::map<std::string, Nanoseconds> newest_rings;
  std::size_t ended = 0;
  for (const auto& [id, process] : log.processes) {
    if (process.identity.is_bystander != 0) {
      ended += process.status.ended != 0 ? 1 : 0;
    } else {
      Nanoseconds& newest = newest_rings[place_in_job(process.identity)];
      newest = std::max(newest, process.status.observed);
    }
  }
  std::erase_if(log.processes, [&](const auto& entry) {
    const ProcessLog& process = entry.second;
    if (process.identity.is_bystander == 0) return false;
    const auto ring = newest_rings.find(place_in_job(process.identity));
    if (ring != newest_rings.end() && ring->second >= process.identity.started) return true;
    return process.status.ended != 0 && ended-- > kMostEndedBystanders;
  });
}

}  // namespace

void Bystanders::examine(const TreeRecord& process, Seen& seen, AgentLog& log) {
  std::string variables = launcher_variables(process.pid);
  if (variables.empty() || variables == seen.variables) return;
  seen.variables = std::move(variables);
  log.processes.erase(std::exchange(seen.id, 0));
  const auto is_parent_with_same = [&](const auto& entry) {
    return entry.second.pid == process.parent && entry.second.variables == seen.variables;
  };
  if (std::ranges::any_of(seen_, is_parent_with_same)) return;
  seen.id = random_id();
  log.processes[seen.id].identity = {.pid = process.pid,
                                     .host = log.agent.host,
                                     .boot = log.agent.boot,
                                     .environment = seen.variables,
                                     .started = process.first_seen,
                                     .epoch_offset = log.agent.epoch_offset,
                                     .is_bystander = 1};
}

void Bystanders::update(const ProcessTree& tree, AgentLog& log) {
  bool any = false;
  for (const TreeRecord& process : log.tree) {
    if (process.ended != 0 && !seen_.contains(process.serial)) continue;
    Seen& seen = seen_[process.serial];
    const EnvironmentRange environment = tree.environment_of(process.pid);
    if (process.ended == 0 &&
        (seen.pid == 0 || seen.name != process.name || seen.environment != environment)) {
      seen.pid = process.pid;
      seen.name = process.name;
      seen.environment = environment;
      examine(process, seen, log);
    }
    if (const auto tables = log.processes.find(seen.id); tables != log.processes.end()) {
      any = true;
      StatusRecord& status = tables->second.status;
      status.observed = process.ended != 0 ? process.ended : monotonic_now();
      status.ended = process.ended;
      status.wait_status = process.wait_status;
      if (process.ended == 0) tables->second.identity.pid = program_under(process.pid, log.tree);
    }
    if (process.ended != 0) seen_.erase(process.serial);
  }
  if (any) drop_needless(log);
}

}  // namespace ringside
