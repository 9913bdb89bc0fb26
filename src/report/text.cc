#include "report/text.h"

#include <fmt/format.h>

#include <algorithm>

#include "analysis/phrases.h"
#include "base/text.h"
#include "report/featured_ranks.h"

namespace ringside {
namespace {

constexpr std::size_t kMostFrames = 14;
constexpr std::size_t kLongestFunction = 60;
constexpr std::size_t kMostRows = 6;

// Escapes the line, because names come from the job.
void add_line(std::string& text, std::string_view line) {
  text += valid_utf8(printable(line)) + "\n";
}

void add_omitted(std::size_t count, EvidenceRows& rows) {
  if (count > kMostRows) rows.emplace_back("", fmt::format("and {} more", count - kMostRows));
}

std::string describe_fate(const Process& process) {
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

std::string name_of_frame(const StackFrame& frame) {
  return frame.function.empty() ? "?" : ellipsized(frame.function, kLongestFunction);
}

std::string place_of_frame(const StackFrame& frame) {
  if (!frame.file.empty()) {
    return fmt::format("{}:{}", Path(frame.file).filename().string(), frame.line);
  }
  const std::string module = Path(frame.module).filename().string();
  return frame.function.empty() ? fmt::format("{}+{:#x}", module, frame.offset) : module;
}

// A run of nameless frames in one library tells nothing more than its first.
std::vector<const StackFrame*> frames_to_show(const Rank& rank) {
  std::vector<const StackFrame*> frames = representative_stack(rank);
  const auto repeats = [](const StackFrame* inner, const StackFrame* outer) {
    return inner->function.empty() && outer->function.empty() && inner->module == outer->module;
  };
  frames.erase(std::unique(frames.begin(), frames.end(), repeats), frames.end());
  return frames;
}

void add_stack(const std::vector<const StackFrame*>& frames, EvidenceRows& rows) {
  // Both ends matter: what the rank is blocked in, and where it is in the user's program.
  const auto is_shown = [&](std::size_t index) {
    return index < kMostFrames / 2 || index + kMostFrames / 2 >= frames.size();
  };
  std::size_t width = 0;
  for (std::size_t index = 0; index < frames.size(); ++index) {
    if (is_shown(index)) width = std::max(width, name_of_frame(*frames[index]).size());
  }
  for (std::size_t index = 0; index < frames.size(); ++index) {
    if (is_shown(index)) {
      rows.emplace_back("", fmt::format("  {:<{}}  {}", name_of_frame(*frames[index]), width,
                                        place_of_frame(*frames[index])));
    } else if (is_shown(index - 1)) {
      rows.emplace_back("", fmt::format("  ({} more)", frames.size() - kMostFrames));
    }
  }
}

void add_rank(const Job& job, const Finding& finding, const Rank& rank, EvidenceRows& rows) {
  const Process& process = *rank.process;
  const bool stalled = finding.stalled_since != 0;
  const bool ended_later = stalled && finding.kind != FindingKind::kDead &&
                           finding.kind != FindingKind::kLeft &&
                           process.ended > finding.stalled_since;
  std::string text = ended_later ? fmt::format("was alive, and later {}", describe_fate(process))
                                 : describe_fate(process);
  if (finding.culprits.size() > 1) text = whereabouts(rank) + " " + text;
  const std::string last =
      describe_last_call(job, rank, stalled ? finding.stalled_since + finding.stalled_for : kNever,
                         rank.memberships.size() > 1);
  text += last.empty() ? "; it made no call" : "; its last call was " + last;

  const bool has_stacks = has_stacks_for(rank, finding);
  const std::vector<const StackFrame*> frames =
      has_stacks ? frames_to_show(rank) : std::vector<const StackFrame*>();
  if (!frames.empty()) text += process.running ? "; it is now in" : "; it was in";
  rows.emplace_back(fmt::format("rank {}", rank.number), text);
  add_stack(frames, rows);
  if (const BlockingCall* error = process.last_error();
      error != nullptr && finding.kind != FindingKind::kError) {
    rows.emplace_back("error", describe_error(process, *error));
  }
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
                      "for " + describe_duration(finding.stalled_for) + at_site(finding.call));
    if (!finding.waiting.empty()) rows.emplace_back("waiting", list_ranks(job, finding.waiting));
  } else if (!finding.waiting.empty()) {
    std::string text = fmt::format("{}, for {}", list_ranks(job, finding.waiting),
                                   describe_duration(finding.stalled_for));
    if (finding.sides.empty() && finding.call && finding.call->arguments.count > 0) {
      text += ", in " + describe_payload(*finding.call);
    }
    rows.emplace_back("waiting", finding.sides.empty() ? text + at_site(finding.call) : text);
  }
  for (const RankIndex rank : featured_ranks(job, finding)) {
    add_rank(job, finding, job.ranks[rank], rows);
  }
  if (finding.culprits.size() > kMostFeaturedCulprits) {
    rows.emplace_back("", fmt::format("and {} more; --json has them all",
                                      finding.culprits.size() - kMostFeaturedCulprits));
  }
  return rows;
}

EvidenceRows evidence_of(const Job& job, const Finding& finding) {
  EvidenceRows rows =
      finding.slowness ? describe_slowness(job, finding) : describe_hang(job, finding);
  rows.emplace_back("next", finding.next);
  return rows;
}

std::string describe_calls_made(const Job& job) {
  return fmt::format("{} made {} on {}", counted(job.ranks.size(), "rank"),
                     counted(job.calls_made(), "call"),
                     counted(job.communicators.size(), "communicator"));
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
                       verdict.job != nullptr
                           ? fmt::format(" In the rest, {}.", describe_calls_made(*verdict.job))
                           : "");
  }
  if (verdict.job != nullptr) return describe_healthy(*verdict.job, verdict.diagnosis.breakdown);
  return "No NCCL or RCCL communication was recorded, nor any MPI. A library that is linked "
         "statically must be NCCL 2.23 or later, or an RCCL based on it.";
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
