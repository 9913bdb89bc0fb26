#include <fmt/format.h>

#include <algorithm>

#include "analysis/hang/rules/rules.h"
#include "analysis/phrases.h"
#include "model/exceptions.h"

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

// Null unless it ended the rank's program while that had a communicator open.
const RaisedException* exception_before_closing(const Rank& rank) {
  const RaisedException* exception = rank.process->uncaught_exception();
  const auto was_open = [&](const Member* member) {
    return member->closed == 0 || member->closed > exception->last;
  };
  return exception != nullptr && std::ranges::any_of(rank.memberships, was_open) ? exception
                                                                                 : nullptr;
}

const RaisedException* final_exception(const Rank& rank) {
  return rank.process->ended != 0 ? exception_before_closing(rank) : nullptr;
}

// Only if the first was raised before this time.
std::optional<Finding> find_exceptions(const Job& job, Nanoseconds before) {
  const RaisedException* first = nullptr;
  for (const Rank& rank : job.ranks) {
    const RaisedException* own = final_exception(rank);
    if (own != nullptr && own->last < (first != nullptr ? first->last : before)) first = own;
  }
  if (first == nullptr) return std::nullopt;
  Finding finding;
  for (RankIndex rank = 0; rank < std::ssize(job.ranks); ++rank) {
    const RaisedException* own = final_exception(job.ranks[rank]);
    if (own != nullptr && own->is_alike(*first)) finding.culprits.push_back(rank);
  }
  conclude(job, finding, rule("final-exception"),
           fmt::format("{} ended after {}", introduce(job, finding.culprits),
                       describe_exception(*first)));
  return finding;
}

// Blames the roots that have failed, unless all ranks have.
std::optional<Finding> blame_some(const HangContext& context, const Roots& roots,
                                  bool (*has_failed)(const Process&)) {
  Finding finding = context.blame(roots);
  const auto is_sound = [&](RankIndex rank) {
    return !has_failed(*context.job.ranks[rank].process);
  };
  std::ranges::copy_if(finding.culprits, std::back_inserter(finding.waiting), is_sound);
  std::erase_if(finding.culprits, is_sound);
  std::erase_if(finding.waiting, std::not_fn(is_sound));
  sort_unique(finding.waiting);
  if (finding.culprits.empty() || finding.waiting.empty()) return std::nullopt;
  if (const Wait* wait = context.front_wait(finding.culprits[0])) finding.call = wait->reference();
  return finding;
}

// Each culprit must have an uncaught exception.
Finding blame_exception(const Job& job, Finding finding, const Rule* fired) {
  const auto exception_of = [&](RankIndex rank) -> const RaisedException& {
    return *job.ranks[rank].process->uncaught_exception();
  };
  const RankIndex first = std::ranges::min(finding.culprits, {},
                                           [&](RankIndex rank) { return exception_of(rank).last; });
  const bool are_alike = std::ranges::all_of(finding.culprits, [&](RankIndex rank) {
    return exception_of(rank).is_alike(exception_of(first));
  });
  conclude(job, finding, fired,
           fmt::format("{} raised {}{}", introduce(job, finding.culprits),
                       are_alike ? ""
                                 : fmt::format("different exceptions, first rank {} with ",
                                               job.ranks[first].number),
                       describe_exception(exception_of(first))));
  return finding;
}

}  // namespace

Finding explain_lingering(const HangContext& context, const Roots& roots) {
  return blame_exception(context.job, context.blame_apart(roots), rule("lingers"));
}

std::optional<Finding> as_error_if_raised(const Job& job, std::optional<Finding> departure) {
  const auto has_raised = [&](RankIndex rank) {
    return exception_before_closing(job.ranks[rank]) != nullptr;
  };
  if (!departure || !std::ranges::all_of(departure->culprits, has_raised)) return departure;
  return blame_exception(job, std::move(*departure), rule("left-after-exception"));
}

std::optional<Finding> find_errors_in_flight(const HangContext& context, const Roots& roots) {
  const Job& job = context.job;
  const auto process_of = [&](const Finding& finding) -> const Process& {
    return *job.ranks[finding.culprits[0]].process;
  };
  if (auto finding =
          blame_some(context, roots, [](const Process& each) { return each.xid != 0; })) {
    conclude(
        job, *finding, rule("gpu-error"),
        fmt::format("the {} of {} reported {}", inflect(finding->culprits, "GPU", "GPUs"),
                    introduce(job, finding->culprits), describe_xid(process_of(*finding).xid)));
    return finding;
  }
  auto finding =
      blame_some(context, roots, [](const Process& each) { return !each.library_error.empty(); });
  if (finding) {
    conclude(job, *finding, rule("library-error"),
             fmt::format("a communicator of {} has failed: {}", introduce(job, finding->culprits),
                         process_of(*finding).library_error));
  }
  return finding;
}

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
  if (std::optional<Finding> raised = find_exceptions(
          job, first != nullptr ? first->process->last_error()->returned : kNever)) {
    return raised;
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
