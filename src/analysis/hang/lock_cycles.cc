#include "analysis/hang/lock_cycles.h"

#include <fmt/format.h>

#include "analysis/phrases.h"
#include "model/stacks.h"

namespace ringside {

void name_lock_cycle(const Job& job, Finding& finding) {
  if (finding.kind != FindingKind::kAbsent && finding.kind != FindingKind::kStuck) return;
  for (const RankIndex rank : finding.culprits) {
    const Process& process = *job.ranks[rank].process;
    const std::vector<std::int32_t> cycle = find_lock_cycle(process);
    if (cycle.empty() || process.snapshot.taken < finding.stalled_since) continue;
    const std::string whose = finding.culprits.size() == 1 ? "" : " of " + list_ranks(job, {rank});
    const std::string first = describe_caller(process, cycle[0]);
    if (cycle.size() == 1) {
      finding.summary +=
          fmt::format("; a thread{} waits for a lock that it holds, in {}", whose, first);
      finding.next = "release that lock before it is taken again, or make it recursive";
      return;
    }
    finding.summary +=
        fmt::format("; {} threads{} are in a lock cycle: {}", cycle.size(), whose, first);
    for (std::size_t index = 1; index < cycle.size(); ++index) {
      finding.summary += fmt::format("{} waits for {}", index > 1 ? ", which" : "",
                                     describe_caller(process, cycle[index]));
    }
    finding.summary += ", which waits for the first";
    finding.next = "have all threads take these locks in one order, and hold none during a join";
    return;
  }
}

}  // namespace ringside
