#include "storage/plausible.h"

#include <cstdlib>

#include "storage/errors.h"

namespace ringside {
namespace {

// Over two years.
constexpr Nanoseconds kLongestLife = Nanoseconds{1} << 56;
// A call a microsecond for eight years.
constexpr std::uint64_t kMostCalls = std::uint64_t{1} << 48;

template <class... Durations>
bool are_durations(Durations... durations) {
  return ((durations >= 0 && durations < kLongestLife) && ...);
}

template <class... Counts>
bool are_counts(Counts... counts) {
  return ((counts < kMostCalls) && ...);
}

// Checks rows against the start time of their process or agent.
struct RowChecker {
  Nanoseconds started = 0;

  template <class... Times>
  bool has(Times... times) const {
    return ((times == 0 || (plausible(times) && std::abs(times - started) < kLongestLife)) && ...);
  }

  bool fits(const AgentRecord& row) const {
    return plausible_clock(row.started, row.epoch_offset) &&
           has(row.heartbeat, row.signalled, row.last_signalled, row.killed) &&
           plausible(row.stall_after, row.cpu_time);
  }
  bool fits(const TreeRecord& row) const { return has(row.first_seen, row.ended); }
  bool fits(const StatusRecord& row) const {
    return has(row.observed, row.ended, row.overwritten_call_ended) && are_durations(row.end_slack);
  }
  bool fits(const CommunicatorRecord& row) const {
    return has(row.created, row.closed) && row.index <= kEarlierCommunicators &&
           row.reported_by <= ReportedBy::kTorch && row.size >= 0;
  }
  bool fits(const CallSeries& row) const {
    return are_counts(row.calls, row.digest.calls) &&
           row.id.kind <= SeriesKind::kAwaitedCompletions;
  }
  bool fits(const CallRecord& row) const {
    return are_counts(row.serial, row.sequence) && row.function != Function::kManagement &&
           has(row.called, row.launched, row.kernel_started, row.kernel_ended, row.proxy_moved);
  }
  bool fits(const CallTotal& row) const {
    return are_counts(row.calls) && are_durations(row.first_wait, row.longest_wait) &&
           plausible(row.total_wait, row.untimed_wait) &&
           row.untimed_calls < std::max<std::uint64_t>(row.calls, 1);
  }
  bool fits(const ProxyRecord& row) const {
    return are_counts(row.serial, row.sequence) &&
           has(row.began, row.moved, row.last_posted, row.last_sent);
  }
  bool fits(const StackSnapshot& row) const {
    return has(row.taken, row.idle_until, row.worked_until, row.still_since, row.first_taken);
  }
  bool fits(const RaisedException& row) const { return has(row.first, row.last); }
  bool fits(const Pause& row) const {
    return has(row.began, row.ended) && row.began != 0 && row.began <= row.ended &&
           row.cause <= PauseCause::kCompilation;
  }
  bool fits(const ApiRecord& row) const {
    return are_counts(row.serial) && has(row.began, row.returned);
  }
  bool fits(const OwnTimeTotal& row) const {
    return has(row.began, row.ended) && are_durations(row.own.host, row.own.gpu, row.own.unsure);
  }
  bool fits(const Milestone& row) const {
    return are_counts(row.sequence) && row.sequence != 0 && has(row.time) &&
           are_durations(row.own.host, row.own.gpu, row.own.unsure);
  }
  bool fits(const LinkRecord& row) const {
    return has(row.latest) && are_counts(row.operations) &&
           std::ranges::all_of(row.times, are_durations<Nanoseconds>);
  }
  // Other rows have no field that is used in arithmetic.
  bool fits(const auto& /*row*/) const { return true; }

  template <class Row>
  std::size_t clean(Row& row) const {
    if (fits(row)) return 0;
    row = {};
    return 1;
  }
  template <class Row>
  std::size_t clean(Table<Row>& table) const {
    const std::size_t before = table.size();
    table.erase_if([&](const Row& row) { return !fits(row); });
    return before - table.size();
  }

  template <class Log>
  std::size_t clean_tables(Log& log) const {
    std::size_t removed = 0;
    Log::tables([&](int /*number*/, auto& rows) { removed += clean(rows); }, log);
    return removed;
  }
};

void note_removed(std::size_t rows, const Path& folder, std::vector<std::string>& problems) {
  if (rows == 0) return;
  const std::string problem =
      folder.filename().string() + " has rows with impossible values, which are left out";
  if (std::count(problems.begin(), problems.end(), problem) == 0) problems.push_back(problem);
}

}  // namespace

void remove_implausible(ProcessLog& log, Nanoseconds started, const Path& folder,
                        std::vector<std::string>& problems) {
  note_removed(RowChecker{started}.clean_tables(log), folder, problems);
}

void remove_implausible(Folder& folder) {
  AgentLog& log = folder.log;
  std::size_t removed =
      RowChecker{plausible(log.agent.started) ? log.agent.started : 0}.clean_tables(log);
  removed += std::erase_if(log.processes, [](const auto& entry) {
    const IdentityRecord& identity = entry.second.identity;
    return !plausible_clock(identity.started, identity.epoch_offset);
  });
  for (auto& [id, process] : log.processes) {
    removed += RowChecker{process.identity.started}.clean_tables(process);
  }
  note_removed(removed, folder.path, folder.problems);
}

bool is_plausible(const SampleRow& row) {
  return row.weight < kLongestLife && row.cpu_time > -kLongestLife && row.cpu_time < kLongestLife;
}

void require_plausible(const ProfileBatch& batch) {
  if (!are_durations(batch.status.sample_period) ||
      !std::ranges::all_of(batch.samples, is_plausible)) {
    throw DamagedData("a row has an impossible value");
  }
}

}  // namespace ringside
