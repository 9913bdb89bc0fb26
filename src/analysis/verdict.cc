#include <fmt/format.h>

#include <algorithm>

#include "analysis/verdict.h"
#include "base/text.h"

namespace ringside {

std::string describe_missing_ranks(const Job& job) {
  const auto lacks_members = [&](const Communicator& communicator) {
    // The data of the others may be on its way.
    const Member& member = communicator.members.front();
    return communicator.lacks_members() && !communicator.is_rendezvous() &&
           (!job.running ||
            job.last_observed - member.created > kLongestDelay + member.process->extra_lag);
  };
  if (std::ranges::any_of(job.communicators, lacks_members)) {
    return "the recording is missing the data of " + (job.missing_ranks.empty()
                                                          ? "some members of a communicator"
                                                          : describe_ranks(job.missing_ranks));
  }
  std::vector<int> early;
  for (const Rank& rank : job.ranks) {
    if (!rank.process->running && rank.process->is_stale_at(job.last_observed)) {
      early.push_back(rank.number);
    }
  }
  return early.empty()
             ? ""
             : fmt::format("the data of {} ends before the job did", describe_ranks(early));
}

}  // namespace ringside
