#include "interpret/profile/replay.h"

#include <fmt/format.h>

#include "base/text.h"
#include "interpret/missing_data.h"
#include "interpret/profile/communication.h"
#include "interpret/profile/folder_replay.h"
#include "storage/segment_file.h"

namespace ringside {
namespace {

std::uint64_t bytes_to_read(const ProfileSources& sources, const Timeline& timeline) {
  std::uint64_t bytes = 0;
  for (const ProfileSource& source : sources.readable) {
    for (const std::string& name : list_directory(source.folder->path)) {
      const bool is_read = name.starts_with(kProfilePrefix) ||
                           (name == kHistoryName && timeline.sink.wants_communication());
      if (is_read) bytes += stored_size(source.folder->path / name);
    }
  }
  return bytes;
}

void note_problems(const Folder& folder, Timeline& timeline) {
  timeline.notes.insert(timeline.notes.end(), folder.problems.begin(), folder.problems.end());
  timeline.lost_files += folder.damaged_files;
}

void note_missing_data(const ProfileSources& sources, Timeline& timeline) {
  for (const Folder* folder : sources.unreadable) note_problems(*folder, timeline);
  if (timeline.lost_files > 1) {
    timeline.notes.push_back(
        fmt::format("{} of the recording's files are missing or damaged", timeline.lost_files));
  }
  if (const std::vector<int> ranks = timeline.selection.missing_ranks(); !ranks.empty()) {
    timeline.notes.push_back("the recording is missing the data of " + describe_ranks(ranks));
  }
}

using HostsByProblem = std::map<std::string_view, std::vector<std::string_view>>;

void note_device_problems(const HostsByProblem& problems, Timeline& timeline) {
  for (const auto& [problem, hosts] : problems) {
    timeline.notes.push_back(fmt::format(
        "{}{}: {}", hosts[0],
        hosts.size() > 1 ? fmt::format(", and {} more", hosts.size() - 1) : "", problem));
  }
}

void note_losses(Timeline& timeline) {
  std::uint64_t events = 0;
  std::uint64_t samples = 0;
  std::uint64_t dropped = 0;
  std::map<std::string_view, std::vector<const TimelineProcess*>> by_problem;
  for (const TimelineProcess& process : timeline.processes) {
    if (!timeline.selection.has_rank(process.rank)) continue;
    events += process.lost_events;
    samples += process.lost_samples;
    if (!process.problem.empty()) by_problem[process.problem].push_back(&process);
    dropped += process.dropped_gpu_activities;
    for (const std::string& problem : process.gpu_problems) by_problem[problem].push_back(&process);
  }
  if (dropped > 0) {
    timeline.notes.push_back(
        fmt::format("the GPU's runtime dropped {}, for want of room or because they had not ended",
                    counted(dropped, "record")));
  }
  if (static_cast<std::int64_t>(timeline.untimed_calls) > 0) {
    timeline.notes.push_back(
        fmt::format("{} counted but not timed; trace fewer functions, or raise --buffer-size",
                    counted(timeline.untimed_calls, "call") +
                        (timeline.untimed_calls == 1 ? " was" : " were")));
  }
  if (events + samples > 0) {
    timeline.notes.push_back(fmt::format("{} and {} were lost, for want of room; see --buffer-size",
                                         counted(events, "event"), counted(samples, "sample")));
  }
  for (const auto& [problem, processes] : by_problem) {
    timeline.notes.push_back(fmt::format(
        "{} {}{}: {}", processes[0]->label(), processes[0]->pid,
        processes.size() > 1 ? fmt::format(", and {} more", processes.size() - 1) : "", problem));
  }
}

void shorten_notes(std::vector<std::string>& notes) {
  constexpr std::size_t kMostNotes = 12;
  if (notes.size() <= kMostNotes) return;
  const std::size_t more = notes.size() - kMostNotes;
  notes.erase(notes.begin(), notes.end() - kMostNotes);
  notes.push_back(fmt::format("{} more problems", more));
}

}  // namespace

void replay(const ProfileSources& sources, Timeline& timeline) {
  timeline.progress.expect(bytes_to_read(sources, timeline));
  // With one agent per rank, every agent on a node measures that node. Only the first one counts.
  std::set<std::string> measured_hosts;
  HostsByProblem hosts_by_device_problem;
  for (const ProfileSource& source : sources.readable) {
    const auto is_selected = [&](const Rank* rank) {
      return timeline.selection.has_rank(rank->number);
    };
    if (!source.ranks.empty() && std::ranges::none_of(source.ranks, is_selected)) {
      continue;
    }
    note_problems(*source.folder, timeline);
    const bool is_running = timeline.selection.job != nullptr && timeline.selection.job->running;
    if (!may_write_on(source.folder->log.agent, is_running) && source.folder->damaged_files == 0 &&
        lacks_last_state(*source.folder)) {
      timeline.notes.push_back(describe_cut_state(*source.folder));
      ++timeline.lost_files;
    }
    const AgentRecord& agent = source.folder->log.agent;
    const bool measures_host = measured_hosts.insert(agent.host).second;
    if (measures_host && !agent.device_problem.empty()) {
      hosts_by_device_problem[agent.device_problem].push_back(agent.host);
    }
    FolderReplay folder(timeline, sources, source, measures_host);
    folder.replay_profile();
    replay_communication(timeline, *sources.attempts, source, folder);
    folder.finish();
  }
  timeline.progress.finish();
  note_missing_data(sources, timeline);
  note_device_problems(hosts_by_device_problem, timeline);
  note_losses(timeline);
  if (timeline.matches_no_process()) {
    timeline.notes.emplace_back("no process has one of the chosen ranks");
  }
  if (timeline.selection.from > timeline.end) {
    timeline.notes.push_back("the recording ends after " + describe_duration(timeline.end));
  }
  shorten_notes(timeline.notes);
  if (timeline.wants_cost) timeline.cost = measure_cost(sources, timeline);
}

}  // namespace ringside
