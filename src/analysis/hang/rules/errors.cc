#include <fmt/format.h>

#include <algorithm>

#include "analysis/hang/rules/rules.h"
#include "analysis/phrases.h"

namespace ringside {
namespace {

// A program may expect an error, and go on, or end in good order.
bool was_final(const Rank& rank, const BlockingCall& error) {
  const Process& process = *rank.process;
  const auto is_later = [&](const Operation& call) { return call.called > error.returned; };
  const auto is_fresh_start = [&](const BlockingCall& call) {
    return call.action == ApiAction::kCreate && &call > &error;
  };
  return process.ended != 0 && process.wait_status != 0 &&
         std::ranges::none_of(rank.operations, is_later) &&
         std::ranges::none_of(process.blocking_calls, is_fresh_start);
}

}  // namespace

std::optional<Finding> find_errors(const Job& job) {
  Finding finding;
  const Rank* first = nullptr;
  for (const Rank& rank : job.ranks) {
    const BlockingCall* error = rank.process->last_error();
    if (error == nullptr || !was_final(rank, *error)) continue;
    if (first == nullptr || error->returned < first->process->last_error()->returned) {
      first = &rank;
    }
  }
  if (first == nullptr) return std::nullopt;
  // Other errors are likely to follow from the first.
  const BlockingCall& cause = *first->process->last_error();
  for (RankIndex rank = 0; rank < std::ssize(job.ranks); ++rank) {
    const Process& process = *job.ranks[rank].process;
    const BlockingCall* error = process.last_error();
    if (error != nullptr && error->result == cause.result && error->name == cause.name &&
        was_final(job.ranks[rank], *error)) {
      finding.culprits.push_back(rank);
    }
  }
  conclude(job, finding, rule("final-error"),
           fmt::format("{} ended after {}", introduce(job, finding.culprits),
                       describe_error(*first->process, cause)),
           std::to_string(first->process->pid), first->process->host);
  return finding;
}

}  // namespace ringside
