#include "report/text.h"

#include <fmt/format.h>

#include <algorithm>

#include "analysis/phrases.h"
#include "base/text.h"
#include "model/exceptions.h"
#include "model/stacks.h"
#include "report/featured_ranks.h"
#include "report/gpu_text.h"
#include "report/stack_text.h"

namespace ringside {
namespace {

constexpr std::size_t kMostRows = 6;

// Escapes the line, because names come from the job.
void add_line(std::string& text, std::string_view line) {
  text += valid_utf8(printable(line)) + "\n";
}

void add_omitted(std::size_t count, EvidenceRows& rows) {
  if (count > kMostRows) rows.emplace_back("", fmt::format("and {} more", count - kMostRows));
}

std::string describe_fate(const Process& process) {
  if (process.out_of_memory) return "was killed by the kernel for lack of memory";
  if (process.ended != 0) return describe_wait_status(process.wait_status);
  if (!process.running) return "was last seen alive";
  return process.frozen ? "is stopped" : "is alive";
}

// The rank's last call made by the time `limit`, or "".
std::string describe_last_call(const Job& job, const Rank& rank, Nanoseconds limit,
                               bool with_communicator) {
  const auto call = std::find_if(rank.operations.rbegin(), rank.operations.rend(),
                                 [&](const Operation& each) { return each.called <= limit; });
  if (call == rank.operations.rend()) return "";
  const CallReference reference = refer_to(*call);
  return with_communicator ? locate_call(job, reference) : name_call(job, reference);
}

void add_errors(const Job& job, const Rank& rank, EvidenceRows& rows) {
  const Process& process = *rank.process;
  const BlockingCall* error = process.last_error();
  const RaisedException* exception = telling_exception(job, rank);
  // An exception that follows a failed call most likely only reports it.
  if (exception != nullptr && (error == nullptr || exception->first < error->returned)) {
    const std::string times =
        exception->count > 1 ? fmt::format(" ({} times)", exception->count) : "";
    rows.emplace_back(exception->is_uncaught != 0 ? "raised" : "caught",
                      describe_exception(*exception) + times);
  }
  if (error != nullptr) rows.emplace_back("error", describe_error(process, *error));
}

// `group` are the ranks with its stack.
void add_rank(const Job& job, const Finding& finding, const std::vector<RankIndex>& group,
              EvidenceRows& rows) {
  const Rank& rank = job.ranks[group[0]];
  const Process& process = *rank.process;
  const bool stalled = finding.stalled_since != 0;
  const bool ended_later = stalled && finding.kind != FindingKind::kDead &&
                           finding.kind != FindingKind::kLeft &&
                           process.ended > finding.stalled_since;
  std::string text = ended_later ? fmt::format("was alive, and later {}", describe_fate(process))
                                 : describe_fate(process);
  const bool has_stacks = has_stacks_for(rank, finding);
  if (const StackSnapshot& snapshot = process.snapshot; has_stacks && !snapshot.step_name.empty()) {
    text += fmt::format("; it had reached {} {}", snapshot.step_name, snapshot.step);
  }
  if (finding.culprits.size() > 1) text = trim(whereabouts(rank) + " " + text);
  const std::string last =
      describe_last_call(job, rank, stalled ? finding.stalled_since + finding.stalled_for : kNever,
                         rank.memberships.size() > 1);
  if (!last.empty() && !(has_stacks && !job.is_watched())) text += "; its last call was " + last;
  if (last.empty() && job.is_watched()) text += "; it made no call";

  if (has_stacks && !representative_stack(rank).empty()) {
    text += process.running ? "; it is now in" : "; it was in";
  }
  rows.emplace_back(fmt::format("rank {}", rank.number), text);
  if (has_stacks) add_stacks(rank, rows);
  if (group.size() > 1) {
    rows.emplace_back("the same", list_ranks(job, {group.begin() + 1, group.end()}));
  }
  if (const PendingKernel* kernel = telling_kernel(finding, rank)) {
    rows.emplace_back("kernel", describe_kernel(process, *kernel));
  }
  if (process.xid != 0 && finding.rule != rule("gpu-error")) {
    rows.emplace_back("its GPU", "reported " + describe_xid(process.xid));
  }
  if (finding.kind != FindingKind::kError) add_errors(job, rank, rows);
  if (has_stacks && !process.snapshot.problem.empty()) {
    rows.emplace_back("", "(" + process.snapshot.problem + ")");
  }
}

// ", at step (train.py:12)", or "" if the call or its site is not known.
std::string at_site(const std::optional<CallReference>& call) {
  const std::string site = call ? call->site.describe() : "";
  return site.empty() ? "" : ", at " + site;
}

void add_sides(const Job& job, const Finding& finding, EvidenceRows& rows) {
  for (std::size_t index = 0; index < std::min(finding.sides.size(), kMostRows); ++index) {
    const Side& side = finding.sides[index];
    std::string what = "calls that differ from the others'";
    if (side.call) {
      what = finding.kind == FindingKind::kDeadlock ? locate_call(job, *side.call)
                                                    : describe_arguments(job, *side.call);
      what += at_site(side.call);
    }
    if (!side.call && index == 0) what = "the same calls";
    rows.emplace_back(
        index > 0 ? "" : (finding.kind == FindingKind::kDeadlock ? "stuck in" : "called"),
        fmt::format("{}: {}", list_ranks(job, side.ranks), what));
  }
  add_omitted(finding.sides.size(), rows);
}

void add_links(const Job& job, const Finding& finding, EvidenceRows& rows) {
  for (std::size_t index = 0; index < std::min(finding.links.size(), kMostRows); ++index) {
    const StalledLink& link = finding.links[index];
    rows.emplace_back(
        index == 0 ? "link" : "",
        fmt::format("rank {} to {}, channel {}: of {} steps, {} ready, {} given to the "
                    "network, {} received",
                    job.ranks[link.sender].number, job.ranks[link.receiver].number,
                    link.send->channel, link.send->steps, link.send->counters.filled,
                    link.send->counters.transmitted, link.receive->counters.filled));
  }
  add_omitted(finding.links.size(), rows);
}

EvidenceRows describe_hang(const Job& job, const Finding& finding) {
  EvidenceRows rows;
  add_sides(job, finding, rows);
  add_links(job, finding, rows);
  if (finding.kind == FindingKind::kStuck) {
    rows.emplace_back("stuck",
                      "for " + describe_duration(finding.stalled_for) +
                          (finding.call ? at_site(finding.call) : ", with no call pending"));
    if (!finding.waiting.empty()) rows.emplace_back("waiting", list_ranks(job, finding.waiting));
  } else if (!finding.waiting.empty()) {
    std::string text = list_ranks(job, finding.waiting);
    if (job.is_watched() || finding.stalled_for >= kMillisecond) {
      text += ", for " + describe_duration(finding.stalled_for);
    }
    if (finding.sides.empty() && finding.call && finding.call->arguments.count > 0) {
      text += ", in " + describe_payload(*finding.call);
    }
    rows.emplace_back("waiting", finding.sides.empty() ? text + at_site(finding.call) : text);
  }
  std::size_t shown = 0;
  for (const std::vector<RankIndex>& group : featured_groups(job, finding)) {
    add_rank(job, finding, group, rows);
    shown += std::ranges::binary_search(finding.culprits, group[0]) ? group.size() : 0;
  }
  if (finding.culprits.size() > shown) {
    rows.emplace_back(
        "", fmt::format("and {} more; --json has them all", finding.culprits.size() - shown));
  }
  if (finding.kind == FindingKind::kStuck && !finding.suspects.empty()) {
    const auto others = group_by_stack(job, finding.suspects, finding.stalled_since);
    for (const std::vector<RankIndex>& group :
         std::span(others).first(std::min(others.size(), kMostRows))) {
      const std::string place = describe_place(job.ranks[group[0]]);
      rows.emplace_back("also", fmt::format("{} {} still{}", list_ranks(job, group),
                                            inflect(group, "stands", "stand"),
                                            place.empty() ? "" : ", at " + place));
    }
    add_omitted(others.size(), rows);
  }
  return rows;
}

EvidenceRows evidence_of(const Job& job, const Finding& finding) {
  EvidenceRows rows =
      finding.slowness ? describe_slowness(job, finding) : describe_hang(job, finding);
  if (!finding.doubt.empty()) {
    rows.emplace_back("how sure", "likely, but " + finding.doubt);
  } else if (!job.is_watched() && !finding.culprits.empty()) {
    rows.emplace_back("how sure", "certain");
  }
  rows.emplace_back("next", finding.next);
  return rows;
}

// The odd ones come first.
void add_stacks_of_all(const Job& job, Nanoseconds since, std::string& text) {
  constexpr std::size_t kMostGroups = 12;
  std::vector<RankIndex> ranks;
  for (RankIndex rank = 0; rank < std::ssize(job.ranks); ++rank) {
    const Process& process = *job.ranks[rank].process;
    if (!process.frames.empty() && process.snapshot.taken >= since) ranks.push_back(rank);
  }
  const auto groups = group_by_stack(job, ranks, since);
  for (std::size_t index = 0; index < groups.size(); ++index) {
    // The largest shows what is usual.
    if (index >= kMostGroups && index + 1 < groups.size()) {
      if (index == kMostGroups) {
        text += fmt::format("\n({} more stacks)\n", groups.size() - index - 1);
      }
      continue;
    }
    EvidenceRows rows;
    add_stacks(job.ranks[groups[index][0]], rows);
    text += '\n';
    add_line(text, "stack of " + list_ranks(job, groups[index]));
    for (const auto& [label, line] : rows) add_line(text, fmt::format("  {:<9} {}", label, line));
  }
}

std::string describe_calls_made(const Job& job) {
  if (!job.is_watched() && job.calls_made() == 0) {
    return counted(job.ranks.size(), "rank") + " seen";
  }
  const auto real = std::ranges::count_if(job.communicators, [](const Communicator& each) {
    return each.is_used() && !each.is_placeholder();
  });
  return fmt::format("{} made {} on {}", counted(job.ranks.size(), "rank"),
                     counted(job.calls_made(), "call"), counted(real, "communicator"));
}

std::string describe_healthy(const Job& job, const TimeBreakdown& breakdown) {
  const bool lacks_end =
      std::ranges::any_of(job.ranks, [](const Rank& rank) { return rank.process->ended == 0; });
  return fmt::format("No hang or mismatch{}: {}.{}",
                     job.running ? " so far" : (lacks_end ? " until its data ends" : ""),
                     describe_calls_made(job),
                     breakdown.was_compared ? " No rank or link holds the others up." : "");
}

}  // namespace

EvidenceRows describe_finding(const Job& job, const Finding& finding) {
  EvidenceRows rows = evidence_of(job, finding);
  for (auto& [label, text] : rows) text = printable(text);
  return rows;
}

std::string describe_no_finding(const Verdict& verdict) {
  if (verdict.cannot_tell()) {
    return fmt::format("Cannot tell whether the job hung: {}.{}", verdict.missing_data,
                       verdict.job != nullptr && verdict.job->is_watched()
                           ? fmt::format(" In the rest, {}.", describe_calls_made(*verdict.job))
                           : "");
  }
  if (verdict.job != nullptr) return describe_healthy(*verdict.job, verdict.diagnosis.breakdown);
  return "No NCCL or RCCL communication was recorded, nor any of MPI or Gloo. A library that is "
         "linked statically must be NCCL 2.23 or later, or an RCCL based on it.";
}

std::string verdict_as_text(const Verdict& verdict) {
  std::string text;
  const Diagnosis& diagnosis = verdict.diagnosis;
  if (verdict.job != nullptr && verdict.attempts > 1) {
    text = fmt::format("Attempt {} of {} (choose another with --attempt)\n\n", verdict.attempt,
                       verdict.attempts);
  }
  if (verdict.job == nullptr || diagnosis.findings.empty()) {
    add_line(text, describe_no_finding(verdict));
  } else {
    for (const Finding& finding : diagnosis.findings) {
      if (&finding != diagnosis.findings.data()) text += '\n';
      add_line(text, fmt::format("{}  {}", finding.title(), finding.summary));
      for (const auto& [label, line] : evidence_of(*verdict.job, finding)) {
        add_line(text, fmt::format("  {:<9} {}", label, line));
      }
    }
  }
  if (!diagnosis.notes.empty() || !diagnosis.advice.empty()) text += '\n';
  for (const std::string& note : diagnosis.notes) add_line(text, "note: " + note);
  for (const Advice& advice : diagnosis.advice) add_line(text, "advice: " + advice.summary);
  return text;
}

std::string headline_of(const Verdict& verdict) {
  const std::string text = verdict_as_text(verdict);
  return std::string(split(text, '\n').at(verdict.attempts > 1 ? 1 : 0));
}

std::string details_as_text(const Verdict& verdict, std::span<const OtherProcess> processes) {
  std::string text;
  for (const Finding& finding : verdict.diagnosis.findings) {
    text += '\n';
    add_line(text, fmt::format("{} by rule {}: {}", name_of(finding.kind), finding.rule->id,
                               finding.rule->condition));
    for (const std::string& sentence : finding.basis) add_line(text, "  " + sentence);
  }
  if (const std::vector<Finding>& findings = verdict.diagnosis.findings;
      !findings.empty() && findings[0].stalled_since != 0) {
    add_stacks_of_all(*verdict.job, findings[0].stalled_since, text);
  }
  if (verdict.job != nullptr) {
    const auto add_row = [&](const auto&... cells) {
      add_line(text, fmt::format("{:>5}  {:<16} {:>8}  {:<24} {}", cells...));
    };
    text += '\n';
    add_row("rank", "host", "pid", "state", "last call");
    for (const Rank& rank : verdict.job->ranks) {
      add_row(rank.number, rank.process->host, rank.process->pid, describe_fate(*rank.process),
              describe_last_call(*verdict.job, rank, kNever, true));
    }
  }
  const auto add_row = [&](const auto&... cells) {
    add_line(text, fmt::format("{:<16} {:>8} {:>8}  {:<16} {}", cells...));
  };
  text += '\n';
  add_row("host", "pid", "parent", "process", "end");
  for (const OtherProcess& process : processes) {
    const std::string end =
        process.ended == 0 ? "-"
                           : fmt::format("{} after {}", describe_wait_status(process.wait_status),
                                         describe_duration(process.ended - process.watched_from));
    add_row(process.host, process.pid, process.parent, valid_utf8(process.name), end);
  }
  return text;
}

}  // namespace ringside
