#include <fmt/format.h>

#include "analysis/hang/rules/rules.h"
#include "analysis/phrases.h"
#include "base/text.h"
#include "model/exceptions.h"

namespace ringside {

namespace {

constexpr std::size_t kMostDescribed = 3;

std::string describe_rank_state(const HangContext& context, const Finding& finding,
                                RankIndex index) {
  const Job& job = context.job;
  const Rank& rank = job.ranks[index];
  std::string text = fmt::format("rank {} is in no call", rank.number);
  if (const Wait* wait = context.front_wait(index)) {
    text = fmt::format("on rank {}, {} is {}, according to {}", rank.number,
                       locate_call(job, wait->reference()), name_of(wait->call->state),
                       describe(wait->call->evidence));
    if (wait->call->state == State::kUnknown) {
      text = fmt::format("on rank {}, the state of {} cannot be seen", rank.number,
                         locate_call(job, wait->reference()));
    }
    if (context.state.lacks_partner(*wait)) text += "; it lacks a partner";
  }
  for (const Member* member : rank.memberships) {
    if (!finding.call || member->communicator != finding.call->communicator ||
        member->is_rendezvous || !member->is_counted) {
      continue;
    }
    text += fmt::format(
        "; the rank has made {} on the communicator{}",
        counted(context.state.calls_made(*member, SeriesKind::kCollectives), "collective"),
        context.endings.has_left(*member) ? ", and has closed it" : "");
  }
  if (rank.process->frozen) text += "; its process is stopped";
  if (context.endings.failed_first(index)) text += "; it failed before the others";
  return text;
}

std::string find_doubt(const Job& job, const Finding& finding) {
  for (const RankIndex rank : finding.culprits) {
    if (const char* caveat = job.ranks[rank].process->caveat; *caveat != '\0') return caveat;
  }
  if (finding.rule == rule("in-no-call")) return "nothing shows that the call needs it";
  const bool goes_by_majority =
      finding.kind == FindingKind::kMismatch || finding.kind == FindingKind::kDeadlock;
  return goes_by_majority && !job.missing_ranks.empty()
             ? "the missing ranks may be on the other side"
             : "";
}

}  // namespace

void add_basis(const HangContext& context, Finding& finding) {
  const Job& job = context.job;
  finding.doubt = find_doubt(job, finding);
  std::vector<std::string>& basis = finding.basis;
  if (finding.kind == FindingKind::kMismatch) {
    if (finding.sides.empty()) basis.push_back(finding.summary);
    for (const Side& side :
         std::span(finding.sides).first(std::min(finding.sides.size(), kMostDescribed))) {
      basis.push_back(fmt::format(
          "{}: {}", list_ranks(job, side.ranks),
          side.call ? describe_arguments(job, *side.call) : "one digest of the older calls"));
    }
    return;
  }
  std::vector<RankIndex> ranks = finding.culprits.empty() ? finding.suspects : finding.culprits;
  const auto is_other = [&](RankIndex rank) { return !std::ranges::binary_search(ranks, rank); };
  const auto waiter = std::ranges::find_if(finding.waiting, is_other);
  ranks.resize(std::min(ranks.size(), kMostDescribed));
  if (waiter != finding.waiting.end()) ranks.push_back(*waiter);
  Nanoseconds usual = 0;
  for (const RankIndex rank : ranks) {
    const Process& process = *job.ranks[rank].process;
    if (const RaisedException* exception = process.uncaught_exception()) {
      basis.push_back(fmt::format("rank {} did not catch {}", job.ranks[rank].number,
                                  describe_exception(*exception)));
    }
    basis.push_back(finding.rule == rule("final-error")
                        ? fmt::format("on rank {}, {}", job.ranks[rank].number,
                                      describe_error(process, *process.last_error()))
                        : describe_rank_state(context, finding, rank));
    if (const Wait* wait = context.front_wait(rank)) usual = std::max(usual, wait->usual);
  }
  if (finding.stalled_for < kMillisecond) return;
  basis.push_back(
      fmt::format("nothing moved for {}, and {}", describe_duration(finding.stalled_for),
                  usual > 0 ? "such calls had waited at most " + describe_duration(usual)
                            : "no earlier wait is known"));
}

}  // namespace ringside
