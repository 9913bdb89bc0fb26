#include "interpret/profile/selection.h"

#include <fmt/format.h>

#include <algorithm>
#include <map>

#include "interpret/profile/replay.h"

namespace ringside {
namespace {

Nanoseconds start_of(const Folder& folder) {
  return folder.log.agent.started + folder.log.agent.epoch_offset;
}
Nanoseconds last_sign_of(const Folder& folder) { return folder.log.agent.epoch_heartbeat(); }

// Earliest first. The same folder may have been copied in twice.
std::vector<const Folder*> distinct_folders(const Attempts& attempts) {
  std::map<std::pair<Nanoseconds, std::string>, const Folder*> by_start;
  for (const Folder& folder : attempts.folders) {
    const AgentRecord& agent = folder.log.agent;
    by_start.try_emplace(
        {start_of(folder), agent.started != 0 ? agent.ring_directory : folder.path.string()},
        &folder);
  }
  std::vector<const Folder*> folders;
  folders.reserve(by_start.size());
  for (const auto& [start, folder] : by_start) folders.push_back(folder);
  return folders;
}

bool is_unreadable(const Folder& folder) {
  return folder.log.agent.started == 0 && folder.damaged_files > 0;
}

void attach(ProfileSources sources, Selection& selection) {
  selection.origin = selection.job != nullptr ? selection.job->started : kNever;
  for (const ProfileSource& source : sources.readable) {
    const Nanoseconds started = source.folder->log.agent.started;
    if (started != 0) selection.origin = std::min(selection.origin, started + source.shift);
  }
  for (ProfileSource& source : sources.readable) source.shift -= selection.origin;
  selection.read = std::bind_front(replay, std::move(sources));
}

}  // namespace

Selection select_job(const Attempts& attempts, const Job& job) {
  std::map<std::string_view, std::vector<const Rank*>> ranks_by_folder;
  std::map<std::string, Nanoseconds> corrections;
  for (const Rank& rank : job.ranks) {
    ranks_by_folder[rank.process->source.native()].push_back(&rank);
    corrections[rank.process->host] = rank.process->clock_correction;
  }
  // An agent may have seen other attempts too, before and after.
  Nanoseconds earliest = 0;
  Nanoseconds latest = kNever;
  std::set<std::string_view> folders_of_others;
  for (const Job& other : attempts.jobs) {
    if (&other == &job) continue;
    for (const auto& process : other.processes) {
      folders_of_others.insert(process->source.native());
      if (!ranks_by_folder.contains(process->source.native())) continue;
      if (other.last_observed < job.started) earliest = std::max(earliest, other.last_observed);
      if (other.started > job.last_observed) latest = job.last_observed;
    }
  }

  Selection selection;
  ProfileSources sources{&attempts, {}, {}};
  selection.job = &job;
  selection.attempt = static_cast<int>(&job - attempts.jobs.data()) + 1;
  selection.attempts = static_cast<int>(attempts.jobs.size());
  for (const Folder* folder : distinct_folders(attempts)) {
    const std::vector<const Rank*>& ranks = ranks_by_folder[folder->path.native()];
    const Nanoseconds correction =
        ranks.empty() ? corrections[folder->log.agent.host] : ranks[0]->process->clock_correction;
    const bool ran_beside = !folders_of_others.contains(folder->path.native()) &&
                            start_of(*folder) + correction <= job.last_observed &&
                            last_sign_of(*folder) + correction >= job.started;
    if (!ranks.empty() || ran_beside) {
      sources.readable.push_back({folder, folder->log.agent.epoch_offset + correction, ranks});
    } else if (is_unreadable(*folder)) {
      sources.unreadable.push_back(folder);
    }
  }
  attach(std::move(sources), selection);
  selection.from = std::max<Nanoseconds>(earliest - selection.origin, 0);
  if (latest != kNever) selection.to = latest - selection.origin;
  return selection;
}

Selection select_run(const Attempts& attempts, int attempt) {
  std::vector<std::vector<const Folder*>> runs(1);
  std::map<std::pair<std::string, int>, Nanoseconds> ends;
  for (const Folder* folder : distinct_folders(attempts)) {
    if (folder->log.agent.started == 0) continue;
    const std::pair place(folder->log.agent.host, folder->log.agent.launcher_rank);
    if (ends.contains(place) && ends[place] < start_of(*folder)) {
      runs.emplace_back();
      ends.clear();
    }
    runs.back().push_back(folder);
    ends[place] = std::max(ends[place], last_sign_of(*folder));
  }
  Selection selection;
  ProfileSources sources{&attempts, {}, {}};
  selection.attempts = static_cast<int>(runs.size());
  selection.attempt = attempt > 0 ? attempt : selection.attempts;
  if (selection.attempt > selection.attempts) {
    throw std::runtime_error(
        fmt::format("there is no attempt {}: the recording has {}", attempt, runs.size()));
  }
  for (const Folder& folder : attempts.folders) {
    if (is_unreadable(folder)) sources.unreadable.push_back(&folder);
  }
  for (const Folder* folder : runs[selection.attempt - 1]) {
    sources.readable.push_back({folder, folder->log.agent.epoch_offset, {}});
  }
  attach(std::move(sources), selection);
  return selection;
}

}  // namespace ringside
