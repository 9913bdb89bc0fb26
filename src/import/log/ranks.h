// Finds out which rank each of the logs' lines and exits is of.
#pragma once

#include "import/log/facts.h"

namespace ringside::importer {

struct LoggedRank {
  std::vector<const Writer*> writers;
  // All that the launchers say of it, taken together.
  std::optional<Exit> exit;
  // The files that have its lines.
  std::set<const Log*> logs;
};

struct LoggedJob {
  std::map<int, LoggedRank> ranks;
  // Those whose rank is not known.
  std::vector<const Writer*> other_writers;
  std::vector<const Exit*> other_exits;
  // Some ranks may have written lines that are lost, or are taken for another's.
  bool hides_ranks = false;
  // As in Log.
  bool has_caught_error = false;
};

LoggedJob identify_writers(const std::vector<Log>& logs);

// Who waited in what, who failed first, and how each rank was set up. Ranks that have calls
// already keep those.
void add_logs(const LoggedJob& logged, JobData& job);
// What NCCL's own lines say of calls, where nothing better does.
void add_library_calls(const LoggedJob& logged, JobData& job);

MemberRanks members_in(const LoggedJob& logged);

}  // namespace ringside::importer
