#include "report/text.h"

#include <fmt/format.h>

#include <algorithm>

#include "analysis/phrases.h"
#include "base/text.h"
#include "report/featured_ranks.h"
#include "report/slowness.h"

namespace ringside {
namespace {

constexpr std::size_t kMostFrames = 14;
constexpr std::size_t kLongestFunction = 60;
constexpr std::size_t kMostRows = 6;

// All text passes through here, because names come from the job.
class Lines {
 public:
  void add(std::string_view line) { text_ += valid_utf8(printable(line)) + "\n"; }
  void add_row(std::string_view label, std::string_view line) {
    add(fmt::format("  {:<9} {}", label, line));
    rows_.emplace_back(label, printable(line));
  }
  std::string take() { return std::move(text_); }
  FindingText::Rows take_rows() { return std::move(rows_); }

 private:
  std::string text_;
  FindingText::Rows rows_;
};

std::string describe_fate(const Process& process) {
  if (process.ended != 0) return describe_wait_status(process.wait_status);
  if (!process.running) return "was last seen alive";
  return process.frozen ? "is stopped" : "is alive";
}

// The last up to `limit`.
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
  std::vector<const StackFrame*> frames = telling_frames(rank);
  const auto repeats = [](const StackFrame* inner, const StackFrame* outer) {
    return inner->function.empty() && outer->function.empty() && inner->module == outer->module;
  };
  frames.erase(std::unique(frames.begin(), frames.end(), repeats), frames.end());
  return frames;
}

void add_stack(const std::vector<const StackFrame*>& frames, Lines& lines) {
  // Both ends matter: what it is blocked in, and where in the user's program.
  const auto is_shown = [&](std::size_t index) {
    return index < kMostFrames / 2 || index + kMostFrames / 2 >= frames.size();
  };
  std::size_t width = 0;
  for (std::size_t index = 0; index < frames.size(); ++index) {
    if (is_shown(index)) width = std::max(width, name_of_frame(*frames[index]).size());
  }
  for (std::size_t index = 0; index < frames.size(); ++index) {
    if (is_shown(index)) {
      lines.add_row("", fmt::format("  {:<{}}  {}", name_of_frame(*frames[index]), width,
                                    place_of_frame(*frames[index])));
    } else if (is_shown(index - 1)) {
      lines.add_row("", fmt::format("  ({} more)", frames.size() - kMostFrames));
    }
  }
}

void add_rank(const Job& job, const Finding& finding, const Rank& rank, Lines& lines) {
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
  lines.add_row(fmt::format("rank {}", rank.number), text);
  add_stack(frames, lines);
  if (const BlockingCall* error = process.last_error();
      error != nullptr && finding.kind != FindingKind::kError) {
    lines.add_row("error", describe_error(process, *error));
  }
  if (has_stacks && !process.snapshot.problem.empty()) {
    lines.add_row("", "(" + process.snapshot.problem + ")");
  }
}

void add_sides(const Job& job, const Finding& finding, Lines& lines) {
  for (std::size_t index = 0; index < std::min(finding.sides.size(), kMostRows); ++index) {
    const Side& side = finding.sides[index];
    std::string what = "calls that differ from the others'";
    if (side.call && finding.kind == FindingKind::kDeadlock) what = locate_call(job, *side.call);
    if (side.call && finding.kind != FindingKind::kDeadlock) {
      what = describe_arguments(job, *side.call);
    }
    if (const std::string site = side.call ? side.call->site.describe() : ""; !site.empty()) {
      what += ", at " + site;
    }
    if (!side.call && index == 0) what = "the same calls";
    lines.add_row(index > 0 ? "" : (finding.kind == FindingKind::kDeadlock ? "stuck in" : "called"),
                  fmt::format("{}: {}", list_ranks(job, side.ranks), what));
  }
  if (finding.sides.size() > kMostRows) {
    lines.add_row("", fmt::format("and {} more", finding.sides.size() - kMostRows));
  }
}

void add_links(const Job& job, const Finding& finding, Lines& lines) {
  for (std::size_t index = 0; index < std::min(finding.links.size(), kMostRows); ++index) {
    const StalledLink& link = finding.links[index];
    lines.add_row(index == 0 ? "link" : "",
                  fmt::format("rank {} to {}, channel {}: of {} steps, {} ready, {} given to the "
                              "network, {} received",
                              job.ranks[link.sender].number, job.ranks[link.receiver].number,
                              link.send->channel, link.send->steps, link.send->counters.filled,
                              link.send->counters.transmitted, link.receive->counters.filled));
  }
  if (finding.links.size() > kMostRows) {
    lines.add_row("", fmt::format("and {} more", finding.links.size() - kMostRows));
  }
}

void add_finding(const Job& job, const Finding& finding, Lines& lines) {
  lines.add(fmt::format("{}  {}", finding.title(), finding.summary));
  if (finding.slowness) {
    for (const EvidenceRow& row : describe_slowness(job, finding)) {
      lines.add_row(row.label, row.text);
    }
    return lines.add_row("next", finding.next);
  }
  add_sides(job, finding, lines);
  add_links(job, finding, lines);
  if (finding.kind == FindingKind::kStuck) {
    const std::string site = finding.call ? finding.call->site.describe() : "";
    lines.add_row("stuck", fmt::format("for {}{}{}", describe_duration(finding.stalled_for),
                                       site.empty() ? "" : ", at ", site));
    if (!finding.waiting.empty()) lines.add_row("waiting", list_ranks(job, finding.waiting));
  } else if (!finding.waiting.empty()) {
    std::string text = fmt::format("{}, for {}", list_ranks(job, finding.waiting),
                                   describe_duration(finding.stalled_for));
    if (finding.sides.empty() && finding.call && finding.call->arguments.count > 0) {
      text += ", in " + describe_payload(*finding.call);
    }
    const std::string site =
        finding.sides.empty() && finding.call ? finding.call->site.describe() : "";
    lines.add_row("waiting", site.empty() ? text : text + ", at " + site);
  }
  for (const RankIndex rank : featured_ranks(job, finding)) {
    add_rank(job, finding, job.ranks[rank], lines);
  }
  if (finding.culprits.size() > kMostFeaturedCulprits) {
    lines.add_row("", fmt::format("and {} more; --json has them all",
                                  finding.culprits.size() - kMostFeaturedCulprits));
  }
  lines.add_row("next", finding.next);
}

std::string describe_calls_made(const Job& job) {
  return fmt::format("{} made {} on {}", counted(job.ranks.size(), "rank"),
                     counted(job.calls_made(), "call"),
                     counted(job.communicators.size(), "communicator"));
}

std::string describe_healthy(const Job& job, const Pace& pace) {
  const bool lacks_end =
      std::ranges::any_of(job.ranks, [](const Rank& rank) { return rank.process->ended == 0; });
  return fmt::format("No hang or mismatch{}: {}.{}",
                     job.running ? " so far" : (lacks_end ? " until its data ends" : ""),
                     describe_calls_made(job),
                     pace.was_compared ? " No rank or link holds the others up." : "");
}

}  // namespace

FindingText describe_finding(const Job& job, const Finding& finding) {
  Lines lines;
  add_finding(job, finding, lines);
  return {finding.title(), lines.take_rows()};
}

std::string describe_no_finding(const Verdict& verdict) {
  if (verdict.cannot_tell()) {
    return fmt::format("Cannot tell whether the job hung: {}.{}", verdict.missing_data,
                       verdict.job != nullptr
                           ? fmt::format(" In the rest, {}.", describe_calls_made(*verdict.job))
                           : "");
  }
  if (verdict.job != nullptr) return describe_healthy(*verdict.job, verdict.diagnosis.pace);
  return "No NCCL or RCCL communication was recorded, nor any MPI. A library that is linked "
         "statically must be NCCL 2.23 or later, or an RCCL based on it.";
}

std::string verdict_as_text(const Verdict& verdict) {
  Lines lines;
  const Diagnosis& diagnosis = verdict.diagnosis;
  if (verdict.job == nullptr) {
    lines.add(describe_no_finding(verdict));
  } else {
    if (const int count = verdict.attempts; count > 1) {
      lines.add(
          fmt::format("Attempt {} of {} (choose another with --attempt)", verdict.attempt, count));
      lines.add("");
    }
    if (diagnosis.findings.empty()) lines.add(describe_no_finding(verdict));
    for (const Finding& finding : diagnosis.findings) {
      if (&finding != diagnosis.findings.data()) lines.add("");
      add_finding(*verdict.job, finding, lines);
    }
  }
  if (!diagnosis.notes.empty() || !diagnosis.advice.empty()) lines.add("");
  for (const std::string& note : diagnosis.notes) lines.add("note: " + note);
  for (const Advice& advice : diagnosis.advice) lines.add("advice: " + advice.summary);
  return lines.take();
}

std::string headline_of(const Verdict& verdict) {
  const std::string text = verdict_as_text(verdict);
  return std::string(split(text, '\n').at(verdict.attempts > 1 ? 1 : 0));
}

std::string details_as_text(const Verdict& verdict, std::span<const OtherProcess> processes) {
  Lines lines;
  for (const Finding& finding : verdict.diagnosis.findings) {
    lines.add("");
    lines.add(fmt::format("{} by rule {}: {}", name_of(finding.kind), finding.rule->id,
                          finding.rule->condition));
    for (const std::string& sentence : finding.basis) lines.add("  " + sentence);
  }
  if (verdict.job != nullptr) {
    lines.add("");
    lines.add(
        fmt::format("{:>5}  {:<16} {:>8}  {:<24} {}", "rank", "host", "pid", "state", "last call"));
    for (const Rank& rank : verdict.job->ranks) {
      const Process& process = *rank.process;
      lines.add(fmt::format("{:>5}  {:<16} {:>8}  {:<24} {}", rank.number, process.host,
                            process.pid, describe_fate(*rank.process),
                            describe_last_call(*verdict.job, rank, kNever, true)));
    }
  }
  lines.add("");
  lines.add(
      fmt::format("{:<16} {:>8} {:>8}  {:<16} {}", "host", "pid", "parent", "process", "end"));
  for (const OtherProcess& process : processes) {
    const std::string end =
        process.ended == 0 ? "-"
                           : fmt::format("{} after {}", describe_wait_status(process.wait_status),
                                         describe_duration(process.ended - process.watched_from));
    lines.add(fmt::format("{:<16} {:>8} {:>8}  {:<16} {}", process.host, process.pid,
                          process.parent, valid_utf8(process.name), end));
  }
  return lines.take();
}

}  // namespace ringside
