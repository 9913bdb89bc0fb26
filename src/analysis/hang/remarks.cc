#include <fmt/format.h>

#include <algorithm>

#include "analysis/hang/rules/rules.h"
#include "analysis/phrases.h"
#include "analysis/setup/advice.h"
#include "base/text.h"
#include "model/stacks.h"

namespace ringside {
namespace {

template <class Predicate>
std::vector<RankIndex> ranks_where(const Job& job, Predicate applies) {
  std::vector<RankIndex> ranks;
  for (RankIndex rank = 0; rank < std::ssize(job.ranks); ++rank) {
    if (applies(*job.ranks[rank].process)) ranks.push_back(rank);
  }
  return ranks;
}

void note_missing_data(const Job& job, std::vector<std::string>& notes) {
  if (!job.missing_ranks.empty()) {
    notes.push_back(
        fmt::format("the recording is missing the data of {}", describe_ranks(job.missing_ranks)));
  } else if (std::ranges::any_of(job.communicators, [](const Communicator& each) {
               return each.lacks_members() && !each.is_rendezvous();
             })) {
    notes.emplace_back("the recording is missing the data of some members of a communicator");
  }
  const auto cut_short = ranks_where(job, [&](const Process& process) {
    return job.running ? process.is_stale_at(job.last_observed) : process.ended == 0;
  });
  if (!cut_short.empty()) {
    const Nanoseconds early = job.last_observed - job.ranks[cut_short[0]].process->observed;
    notes.push_back(fmt::format(
        "the data of {} is cut short{}", introduce(job, cut_short),
        early >= kSecond ? fmt::format(", {} before the rest", describe_duration(early)) : ""));
  }
}

void note_losses(const Job& job, std::vector<std::string>& notes) {
  const ProcessLosses losses = job.losses();
  std::uint64_t forgotten = 0;
  for (const auto& process : job.processes) {
    forgotten = std::max(forgotten, process->losses.old_communicators);
  }
  const auto note = [&](std::uint64_t count, const char* what) {
    if (count > 0) notes.push_back(fmt::format("{} {}", count, what));
  };
  note(losses.communicators,
       "communicators were not recorded, because a process had too many open");
  note(forgotten,
       "long closed communicators have made room for new ones, and are not checked for mismatches");
  note(losses.unmatched_calls,
       "calls were not matched across ranks, because a process has too many peers");
  note(losses.transfers, "proxy operations were not kept, because too many were queued at once");
  note(losses.calls,
       "older calls were overwritten before they were saved; they still count towards mismatches");
}

void note_errors(const Job& job, Diagnosis& diagnosis) {
  if (!diagnosis.findings.empty() && diagnosis.findings[0].kind == FindingKind::kError) return;
  const auto has_error = [](const Process& process) { return process.last_error() != nullptr; };
  std::vector<RankIndex> ranks = ranks_where(job, has_error);
  // A culprit's error is shown with its finding.
  for (const Finding& finding : diagnosis.findings) {
    std::erase_if(
        ranks, [&](RankIndex rank) { return std::ranges::binary_search(finding.culprits, rank); });
  }
  if (ranks.empty()) return;
  const Process& first = *job.ranks[ranks[0]].process;
  diagnosis.notes.push_back(fmt::format("{} had {}{}", list_ranks(job, ranks),
                                        inflect(ranks, "an error: ", "errors, such as: "),
                                        describe_error(first, *first.last_error())));
}

// Where nothing is seen to wait, the job may still stand in a call that is not seen.
void note_silence(const HangContext& context, Diagnosis& diagnosis) {
  constexpr Nanoseconds kLongSilenceWithoutAgent = 60 * kSecond;
  const Job& job = context.job;
  const Nanoseconds quiet = job.last_observed - context.state.last_movement();
  if (!diagnosis.findings.empty() || diagnosis.longest_wait != 0 ||
      !diagnosis.possible_servers.empty() || quiet < kShortestStall) {
    return;
  }
  const auto is_open = [](const Member& member) { return member.closed == 0; };
  const auto may_wait_unrecorded = [&](const Communicator& each) {
    return *each.library().unrecorded_waits != '\0' && each.size > 1 &&
           std::ranges::any_of(each.members, is_open);
  };
  // The rank is still alive, or was until the job was ended.
  const auto may_be_in_call = [&](const Member& member) {
    const Process& process = *member.process;
    return is_open(member) && (process.ended == 0 || process.wait_status != 0) &&
           context.state.of(member.rank).last_call_unseen;
  };
  const auto may_be_in_call_together = [&](const Communicator& each) {
    return each.size > 1 && std::ranges::all_of(each.members, may_be_in_call);
  };
  std::string silence;
  if (const auto open = std::ranges::find_if(job.communicators, may_wait_unrecorded);
      open != job.communicators.end()) {
    silence = fmt::format("no rank made a recorded {} call for the last {}; a hang {} is not seen",
                          open->library().name, describe_duration(quiet),
                          open->library().unrecorded_waits);
  } else if (std::ranges::any_of(job.communicators, may_be_in_call_together)) {
    silence = fmt::format(
        "no rank made a call for the last {}, and the ends of the last ones cannot be seen",
        describe_duration(quiet));
  } else {
    return;
  }
  const Nanoseconds stall_after = job.stall_after();
  if (quiet >= (stall_after != 0 ? stall_after : kLongSilenceWithoutAgent)) {
    diagnosis.possible_unseen_hang = std::move(silence);
  } else {
    diagnosis.notes.push_back(std::move(silence));
  }
}

void note_unseen_calls(const Job& job, Diagnosis& diagnosis) {
  const auto is_blind = [](const Process& process) { return !process.watches_gpu; };
  if (const auto ranks = ranks_where(job, is_blind); !ranks.empty()) {
    diagnosis.notes.push_back(fmt::format(
        "the calls of {} are not seen to start and end on the GPU, so a hang in one that every "
        "rank has made shows only on a network",
        list_ranks(job, ranks)));
  }
  if (std::ranges::any_of(job.communicators, [](const Communicator& communicator) {
        return !communicator.sequences_agree;
      })) {
    diagnosis.notes.emplace_back(
        "some communicators were not checked for mismatches, because ranks may not see all their "
        "calls");
  }
}

void note_abandoned_communicators(const HangContext& context, std::vector<std::string>& notes) {
  constexpr int kMostNotes = 3;
  const Job& job = context.job;
  int noted = 0;
  for (auto index = static_cast<CommunicatorIndex>(job.communicators.size());
       index-- > 0 && noted < kMostNotes;) {
    if (!context.state.is_retired(index) || !job.communicators[index].counts_agree) continue;
    std::vector<RankIndex> behind;
    for (const Member& member : job.communicators[index].members) {
      if (context.state.is_known(&member) && context.state.has_fallen_behind(member)) {
        behind.push_back(member.rank);
      }
    }
    if (behind.empty()) continue;
    ++noted;
    notes.push_back(
        fmt::format("the job gave up {}, in which {} had fallen behind, and went on with a new one",
                    name_communicator(job.communicators[index]), list_ranks(job, behind)));
  }
}

}  // namespace

void add_remarks(const HangContext& context, Diagnosis& diagnosis) {
  if (context.job.is_watched()) {
    note_missing_data(context.job, diagnosis.notes);
    note_losses(context.job, diagnosis.notes);
    note_errors(context.job, diagnosis);
    note_silence(context, diagnosis);
    note_abandoned_communicators(context, diagnosis.notes);
    note_unseen_calls(context.job, diagnosis);
  } else if (!context.job.missing_ranks.empty()) {
    diagnosis.notes.push_back("there is no data of " + describe_ranks(context.job.missing_ranks));
  }
  advise_on_setup(context.job, diagnosis.advice);
  if (const std::vector<RankIndex>& working = diagnosis.working; !working.empty()) {
    const Rank& first = context.job.ranks[working[0]];
    const std::string place = describe_place(first);
    diagnosis.notes.push_back(fmt::format(
        "others have waited {} for {}, which {} {}{}", describe_duration(diagnosis.longest_wait),
        introduce(context.job, working), inflect(working, "is", "are"),
        describe(first.process->snapshot.work), place.empty() ? "" : ", at " + place));
  } else if (diagnosis.findings.empty() && diagnosis.longest_wait >= kShortestStall) {
    diagnosis.notes.push_back(
        fmt::format("calls had been waiting for {}, which is not far longer than they took before",
                    describe_duration(diagnosis.longest_wait)));
  }
}

}  // namespace ringside
