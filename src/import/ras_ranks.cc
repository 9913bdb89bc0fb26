// Puts what a RAS report says of communicators' members in terms of world ranks.
#include <fmt/format.h>

#include <set>

#include "base/text.h"
#include "import/ras.h"

namespace ringside::importer {
namespace {

class RasRanks {
 public:
  RasRanks(const RasReport& report, const MemberRanks& logged, const JobData& job)
      : report_(report), logged_(logged) {
    std::map<std::int32_t, std::set<std::string_view>> nodes_by_pid;
    for (const RasReport::Communicator& communicator : report.communicators) {
      for (const auto& [number, process] : communicator.processes) {
        nodes_by_pid[process.second].insert(process.first);
        if (communicator.size != report.gpus) continue;
        // A process with several GPUs has several ranks.
        const auto [entry, is_new] = by_process_.try_emplace(process, number);
        if (entry->second != number) entry->second = -1;
      }
    }
    std::multimap<std::int32_t, int> known;
    for (const auto& [number, rank] : job.ranks) known.emplace(rank.process.pid, number);
    // Containers on different nodes often have the same pids.
    for (const auto& [pid, nodes] : nodes_by_pid) {
      if (nodes.size() > 1 || known.count(pid) != 1) continue;
      by_process_[{std::string(*nodes.begin()), pid}] = known.find(pid)->second;
    }
  }

  // -1 if it is not known.
  int find(const RasReport::Communicator& communicator, int number) const {
    if (const auto known = logged_.find({communicator.hash, number}); known != logged_.end()) {
      return known->second;
    }
    const auto process = communicator.processes.find(number);
    if (process != communicator.processes.end()) {
      const auto known = by_process_.find(process->second);
      if (known != by_process_.end() && known->second >= 0) return known->second;
    }
    return communicator.size == report_.gpus ? number : -1;
  }

  // Null unless all are known.
  RankList find_all(const RasReport::Communicator& communicator) const {
    std::vector<int> ranks;
    for (int number = 0; number < communicator.size; ++number) {
      if (ranks.emplace_back(find(communicator, number)) < 0) return nullptr;
    }
    if (std::set(ranks.begin(), ranks.end()).size() != ranks.size()) return nullptr;
    return std::make_shared<const std::vector<int>>(std::move(ranks));
  }

  std::string describe(const RasReport::Communicator& communicator, int number) const {
    if (const int rank = find(communicator, number); rank >= 0) return describe_ranks({rank});
    const auto process = communicator.processes.find(number);
    return process != communicator.processes.end()
               ? fmt::format("pid {} on {}", process->second.second, process->second.first)
               : fmt::format("member {} of communicator {:#x}", number, communicator.hash);
  }

 private:
  const RasReport& report_;
  const MemberRanks& logged_;
  std::map<RasReport::ProcessId, int> by_process_;
};

// By member. Empty unless it shows which are behind, and they are no majority: then the few that
// are ahead may be at fault, or just quick.
std::vector<std::uint64_t> telling_counts(const RasReport::Counts& counts, int size) {
  if (counts.listed.empty()) return {};
  std::uint64_t least = UINT64_MAX;
  std::uint64_t most = 0;
  for (const auto& [number, count] : counts.listed) {
    least = std::min(least, count);
    most = std::max(most, count);
  }
  const std::uint64_t rest = counts.unlisted.empty() ? most : std::ranges::min(counts.unlisted);
  std::vector<std::uint64_t> all(size, rest);
  for (const auto& [number, count] : counts.listed) all[number] = count;
  return rest > least && 2 * std::ranges::count(all, least) <= size ? all
                                                                    : std::vector<std::uint64_t>();
}

// RAS counts each function by itself, so each is a group of its own.
void add_counts(const RasReport::Communicator& communicator, const RasReport::Counts& counts,
                const RankList& ranks, JobData& job) {
  const std::vector<std::uint64_t> all = telling_counts(counts, communicator.size);
  const std::uint64_t least = all.empty() ? 0 : std::ranges::min(all);
  for (std::size_t number = 0; number < all.size(); ++number) {
    RankData& rank = job.ranks[(*ranks)[number]];
    if (std::ranges::count(communicator.missing, number) > 0) continue;
    const Group group{.key = fmt::format("RAS {} {}", communicator.hash, name_of(counts.function)),
                      .name = fmt::format("{:#x}", communicator.hash),
                      .ranks = ranks,
                      .collectives = all[number]};
    rank.join(group);
    rank.process.sees_waits = true;
    if (!job.stands_still) {
      rank.process.caveat = "RAS's counts also differ for a moment in a healthy job";
    }
    if (all[number] == least) continue;
    Operation& call = rank.add_wait(group, counts.function);
    call.sequence = least + 1;
    call.datatype = DataType::kBytes;
  }
}

// Those that are behind somewhere and ahead nowhere.
std::string describe_laggards(const RasReport& report, const RasRanks& ranks) {
  constexpr std::size_t kMostNamed = 4;
  std::set<std::string> behind;
  std::set<std::string> ahead;
  for (const RasReport::Communicator& communicator : report.communicators) {
    for (const RasReport::Counts& counts : communicator.counts) {
      std::uint64_t least =
          counts.unlisted.empty() ? UINT64_MAX : std::ranges::min(counts.unlisted);
      for (const auto& [number, count] : counts.listed) least = std::min(least, count);
      for (const auto& [number, count] : counts.listed) {
        (count == least ? behind : ahead).insert(ranks.describe(communicator, number));
      }
    }
  }
  std::erase_if(behind, [&](const std::string& name) { return ahead.contains(name); });
  const bool names_behind = !behind.empty() && (ahead.empty() || behind.size() <= ahead.size());
  std::string text = names_behind ? "behind the others" : "ahead of the others";
  std::size_t named = 0;
  for (const std::string& name : names_behind ? behind : ahead) {
    if (++named <= kMostNamed) text += (named == 1 ? ": " : ", ") + name;
  }
  if (named == 0) return "RAS reports that the ranks have launched different numbers of calls";
  return "RAS shows only who is " + text + (named > kMostNamed ? ", and more" : "");
}

void add_troubles(const RasReport::Communicator& communicator, const RasRanks& ranks,
                  std::set<std::string>& notes, JobData& job) {
  for (const auto& [number, id] : communicator.processes) {
    const int rank = ranks.find(communicator, number);
    if (rank < 0 || job.ranks[rank].process.pid != 0) continue;
    std::tie(job.ranks[rank].process.host, job.ranks[rank].process.pid) = id;
  }
  for (const auto& [number, result] : communicator.errors) {
    const std::string_view words = kRasErrors[result];
    const int rank = ranks.find(communicator, number);
    // A broken connection is a system error or a remote one, on whichever side notices it.
    if (rank >= 0 && !has_any(words, {"Unexpected", "System", "Remote"})) {
      job.ranks[rank].process.library_error = words;
    }
  }
  if (!communicator.errors.empty()) {
    const auto& [number, result] = communicator.errors[0];
    notes.insert(fmt::format("RAS reports of {}: {}", ranks.describe(communicator, number),
                             kRasErrors[result]));
  }
  for (const int number : communicator.missing) {
    const int rank = ranks.find(communicator, number);
    if (rank < 0 || communicator.is_being_closed ||
        2 * std::ssize(communicator.missing) > communicator.size) {
      notes.insert(ranks.describe(communicator, number) + " does not answer RAS");
      return;
    }
    Process& process = job.ranks[rank].process;
    // It was seen alive, or its end is known better.
    if (!process.frames.empty() || process.end_cause != EndCause::kUnknown) continue;
    process.end_cause = EndCause::kItself;
    process.caveat = "it does not answer RAS, and may be stopped or cut off rather than gone";
  }
}

}  // namespace

void add_ras_reports(std::span<const RasReport> reports, const MemberRanks& logged, JobData& job) {
  constexpr std::size_t kMostNotes = 4;
  if (reports.empty()) return;
  const RasReport& report = reports.back();
  if (reports.size() > 1) {
    job.is_moving = reports[reports.size() - 2].launches != report.launches;
    job.stands_still = !job.is_moving && report.launches > 0;
  }
  const RasRanks ranks(report, logged, job);
  const bool had_calls = job.has_calls() || job.is_moving;
  job.note_size(report.gpus);
  // The report covers all ranks, but lists only the odd ones.
  for (int rank = job.ranks.empty() ? 0 : job.world_size; rank < job.world_size; ++rank) {
    job.ranks[rank];
  }
  std::set<std::string> notes;
  std::vector<std::pair<const RasReport::Communicator*, RankList>> unequal;
  bool knows_all = true;
  std::size_t members = 0;
  for (const RasReport::Communicator& communicator : report.communicators) {
    add_troubles(communicator, ranks, notes, job);
    if (communicator.counts.empty()) continue;
    members += communicator.counts.size() * communicator.size;
    // A rank that is behind here may be waiting in a communicator whose ranks are not known.
    knows_all = knows_all && members <= kLargestJob &&
                unequal.emplace_back(&communicator, ranks.find_all(communicator)).second;
  }
  for (const auto& [communicator, list] : knows_all && !had_calls ? unequal : decltype(unequal)()) {
    for (const RasReport::Counts& counts : communicator->counts) {
      add_counts(*communicator, counts, list, job);
    }
  }
  if (members > 0 && !had_calls && !job.has_calls()) {
    job.doubt = describe_laggards(report, ranks);
  }
  if (members == 0 && notes.empty() && job.stands_still) {
    job.hint =
        "RAS shows that no rank has left out a collective. Look for a kernel that never ends, "
        "sizes that differ, or the order of sends and receives";
  }
  job.notes.insert(job.notes.end(), notes.begin(),
                   std::next(notes.begin(), std::min(notes.size(), kMostNotes)));
}

}  // namespace ringside::importer
