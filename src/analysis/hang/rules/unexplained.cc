#include <fmt/format.h>

#include <algorithm>

#include "analysis/hang/rules/rules.h"
#include "analysis/phrases.h"
#include "base/text.h"

namespace ringside {
namespace {

// World ranks where they can be told, and how many members are not known in all.
std::pair<std::vector<int>, int> unknown_members(const HangContext& context,
                                                 const Communicator& communicator) {
  std::vector<int> numbers;
  int count = communicator.size;
  for (const Member& member : communicator.members) {
    if (context.state.is_known(&member)) {
      --count;
    } else {
      numbers.push_back(context.job.ranks[member.rank].number);
    }
  }
  if (communicator.lacks_members()) {
    numbers.insert(numbers.end(), context.job.missing_ranks.begin(),
                   context.job.missing_ranks.end());
  }
  std::sort(numbers.begin(), numbers.end());
  return {numbers, count};
}

}  // namespace

Finding explain_nothing(const HangContext& context, const Roots& roots) {
  const Job& job = context.job;
  Finding finding = context.blame(roots);
  finding.suspects = std::exchange(finding.culprits, {});
  const RankIndex first = finding.suspects[0];
  const Wait* wait = context.front_wait(first);
  const Operation& last = job.ranks[first].operations.back();
  const CallReference call = wait != nullptr ? wait->reference() : refer_to(last);
  finding.call = call;
  const std::string where = locate_call(job, call);

  if (const auto [numbers, count] = unknown_members(context, job.communicators[call.communicator]);
      count > 0) {
    const std::string whose =
        numbers.empty() ? fmt::format("{} of its ranks", count) : describe_ranks(numbers);
    conclude(
        job, finding, rule("data-missing"),
        fmt::format("{} does not finish, and the data of {} is missing or ends before the stall",
                    where, whose));
    if (!job.is_watched()) {
      finding.summary =
          fmt::format("{} does not finish, and nothing shows whether {} made it", where, whose);
      finding.next = "read the output of " + whose + ", and add it or its dump";
    }
  } else if (context.state.has_uncounted_members(call.communicator) ||
             (!job.is_watched() && is_point_to_point(call.arguments.function))) {
    conclude(job, finding, rule("not-compared"),
             where + " does not finish, and the data does not show which ranks have made it");
  } else if (wait != nullptr && wait->state == State::kCalled) {
    conclude(
        job, finding, wait->is_point_to_point() ? rule("connecting-to-peer") : rule("connecting"),
        fmt::format("{} {} stuck before the launch of {}, where the library connects to its peers",
                    introduce(job, finding.suspects), inflect(finding.suspects, "is", "are"),
                    where));
  } else if (!job.is_watched() && !job.processes[0]->launcher_size()) {
    conclude(job, finding, rule("all-called"),
             fmt::format("{} does not finish, although the {} that the data shows have made it",
                         where, counted(job.ranks.size(), "rank")));
    finding.next = "if the job has more ranks, read their output; if not, " + finding.next;
  } else {
    conclude(job, finding, rule("all-called"),
             where + " does not finish, although every rank has made it");
    if (const char* advice = job.communicators[call.communicator].library().if_unexplained) {
      finding.next = advice;
    }
  }
  return finding;
}

}  // namespace ringside
