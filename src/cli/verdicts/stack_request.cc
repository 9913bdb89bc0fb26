#include "cli/verdicts/stack_request.h"

#include <algorithm>

#include "base/sorting.h"
#include "report/featured_ranks.h"
#include "storage/folder.h"

namespace ringside {

Request request_for_stacks(const Verdict& verdict) {
  const Job& job = *verdict.job;
  Request request{Request::Kind::kStacks, random_id(), covering_communicators(job), {}};
  const auto add_urgent = [&](const std::vector<RankIndex>& ranks) {
    for (const RankIndex rank : ranks) {
      if (job.ranks[rank].process->running) request.urgent.push_back(job.ranks[rank].process->id);
    }
  };
  for (const Finding& finding : verdict.diagnosis.findings) {
    if (finding.stalled_for == 0) continue;
    add_urgent(featured_ranks(job, finding));
    // Any of them may turn out to be at work.
    add_urgent(finding.culprits);
  }
  add_urgent(verdict.diagnosis.possible_servers);
  add_urgent(verdict.diagnosis.possible_listeners);
  add_urgent(verdict.diagnosis.working);
  sort_unique(request.urgent);
  return request;
}

void await_stacks(const Job& job, const Request& request, Nanoseconds timeout,
                  const std::function<bool(const Process&)>& answered_here) {
  std::vector<const Process*> awaited;
  for (const auto& process : job.processes) {
    const bool has_agent = process->stall_after != 0;
    if (has_agent && std::ranges::binary_search(request.urgent, process->id)) {
      awaited.push_back(process.get());
    }
  }
  const auto has_answered = [&](const Process* process) {
    if (answered_here && answered_here(*process)) return true;
    const ProcessLog log = std::move(read_folder_state(process->source).log.processes[process->id]);
    return log.snapshot.request == request.id || log.status.ended != 0;
  };
  const Nanoseconds deadline =
      monotonic_now() + timeout + (awaited.empty() ? 0 : awaited[0]->extra_lag);
  while (!awaited.empty() && monotonic_now() < deadline) {
    sleep_for(20 * kMillisecond);
    std::erase_if(awaited, has_answered);
  }
}

std::vector<std::uint64_t> covering_communicators(const Job& job) {
  std::set<std::uint64_t> ids;
  const auto size_of = [&](const Member* member) {
    return job.communicators[member->communicator].size;
  };
  for (const Rank& rank : job.ranks) {
    ids.insert(std::ranges::max(rank.memberships, {}, size_of)->id);
  }
  return {ids.begin(), ids.end()};
}

}  // namespace ringside
