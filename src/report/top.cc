#include "report/top.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <cmath>
#include <cwchar>
#include <set>

#include "analysis/hang/job_state.h"
#include "analysis/phrases.h"
#include "base/text.h"
#include "report/lists.h"
#include "report/text.h"

namespace ringside {
namespace {

constexpr Nanoseconds kRateSpan = 10 * kSecond;
constexpr Nanoseconds kLatenessSpan = 30 * kSecond;
// Less lateness is jitter, which should not reorder the rows.
constexpr double kNotablyLate = 0.02;

const char* name_of(RowState state) {
  return entry_for(std::array{"CULPRIT", "failed", "stopped", "no data", "waiting", "in call",
                              "running", "ended"},
                   state);
}

RowState state_of(const Process& process, const RankState& rank_state, Nanoseconds quiet) {
  if (process.ended != 0) return process.wait_status > 0 ? RowState::kFailed : RowState::kEnded;
  if (!process.running) return RowState::kUnseen;
  if (process.frozen) return RowState::kStopped;
  if (rank_state.waits.empty()) return RowState::kRunning;
  return quiet >= kShortestStall ? RowState::kWaiting : RowState::kInCall;
}

void measure_rates(const Rank& rank, Nanoseconds until, RankRow& row) {
  // Calls before `listed_from` are incomplete, and would understate the rates.
  const auto oldest = std::ranges::find_if(rank.operations, [&](const Operation& call) {
    return call.serial >= rank.process->listed_from;
  });
  if (oldest == rank.operations.end()) return;
  const Nanoseconds from = std::max(until - kRateSpan, oldest->called);
  if (from >= until) return;
  double calls = 0;
  double bytes = 0;
  for (const Operation& call : rank.operations) {
    if (call.called <= from) continue;
    calls += 1;
    bytes += static_cast<double>(call.traffic().bytes);
  }
  row.calls_a_second = calls / to_seconds(until - from);
  row.bytes_a_second = bytes / to_seconds(until - from);
}

void add_time_shares(const TimeBreakdown& breakdown, std::size_t index, RankRow& row) {
  if (index < breakdown.ranks.size()) {
    const RankTimes& times = breakdown.ranks[index];
    const Nanoseconds all = times.own + times.waiting + times.moving;
    if (all > 0) row.waiting = to_seconds(times.waiting) / to_seconds(all);
  }
  const std::vector<Nanoseconds>& edges = breakdown.lateness.edges;
  if (index >= breakdown.lateness.lag.size()) return;
  const std::vector<Nanoseconds>& lag = breakdown.lateness.lag[index];
  Nanoseconds sum = 0;
  Nanoseconds span = 0;
  for (std::size_t column = lag.size(); column-- > 0 && span < kLatenessSpan;) {
    sum += lag[column];
    span = edges.back() - edges[column];
  }
  if (span > 0) row.late = to_seconds(sum) / to_seconds(span);
}

RankRow make_row(const Job& job, const Rank& rank, const RankState& rank_state) {
  const Process& process = *rank.process;
  const Nanoseconds quiet = std::max<Nanoseconds>(process.observed - rank_state.last_movement, 0);
  RankRow row{rank.number, process.host, process.pid, state_of(*rank.process, rank_state, quiet)};
  if (process.ended == 0) row.quiet_seconds = to_seconds(quiet);
  row.in_call = !rank_state.waits.empty();
  if (row.in_call) {
    row.call = locate_call(job, rank_state.waits[0].reference());
  } else if (!rank.operations.empty()) {
    row.call = locate_call(job, refer_to(rank.operations.back()));
  }
  // The column is narrow, so this word is dropped.
  constexpr std::string_view kNeedless = "communicator ";
  if (const std::size_t at = row.call.find(kNeedless); at != std::string::npos) {
    row.call.erase(at, kNeedless.size());
  }
  measure_rates(
      rank,
      job.running ? std::max(process.observed, rank_state.last_movement) : rank_state.last_movement,
      row);
  return row;
}

std::string summarize_rows(const Verdict& verdict, const std::vector<RankRow>& rows) {
  std::map<RowState, int> states;
  std::set<std::string_view> hosts;
  for (const RankRow& row : rows) {
    ++states[row.state];
    if (!row.host.empty()) hosts.insert(row.host);
  }
  const auto parts = transformed(states, [](const auto& state) {
    return fmt::format("{} {}", state.second, lower_case(name_of(state.first)));
  });
  std::string text = fmt::format("{} on {}: {}", counted(rows.size(), "rank"),
                                 counted(hosts.size(), "host"), fmt::join(parts, ", "));
  if (const Nanoseconds step = verdict.diagnosis.breakdown.step; step >= kMillisecond) {
    text += "; a step takes " + describe_duration(step);
  }
  if (const int count = verdict.attempts; count > 1) {
    text += fmt::format("; attempt {} of {}", verdict.attempt, count);
  }
  if (!verdict.diagnosis.notes.empty()) {
    text += "; `why` has " + counted(verdict.diagnosis.notes.size(), "note");
  }
  return text;
}

struct Letter {
  std::string bytes;
  std::size_t width = 1;
};

// A character without width, such as a mark that reverses the writing, becomes a question mark.
std::vector<Letter> letters_of(std::string_view raw) {
  const std::string text = printable(raw);
  std::vector<Letter> letters;
  for (std::size_t at = 0; at < text.size();) {
    std::mbstate_t state{};
    wchar_t letter = 0;
    const std::size_t size = std::mbrtowc(&letter, &text[at], text.size() - at, &state);
    const bool valid = size > 0 && size <= text.size() - at;
    const int width = valid ? wcwidth(letter) : 0;
    letters.push_back(width > 0 ? Letter{text.substr(at, size), static_cast<std::size_t>(width)}
                                : Letter{"?"});
    at += valid ? size : 1;
  }
  return letters;
}

std::size_t width_of(std::span<const Letter> letters) {
  std::size_t width = 0;
  for (const Letter& letter : letters) width += letter.width;
  return width;
}

// A tilde stands for what is cut off.
Letter fit_letters(std::span<const Letter> letters, std::size_t width) {
  const bool cut = width_of(letters) > width && width > 0;
  Letter all{"", cut ? 1U : 0U};
  for (const Letter& letter : letters) {
    if (all.width + letter.width > width) break;
    all.bytes += letter.bytes;
    all.width += letter.width;
  }
  if (cut) all.bytes += '~';
  return all;
}

std::string percent_of(std::optional<double> share) {
  return share ? fmt::format("{}%", std::lround(100 * *share)) : "-";
}

struct TopColumn {
  const char* heading;
  // The narrowest terminal that shows this column.
  std::size_t least_width;
  std::size_t most_letters;
  bool is_number;
  std::string (*text_of)(const RankRow&);
};

constexpr std::array<TopColumn, 10> kTopColumns = {{
    {"RANK", 0, 10, true, [](const RankRow& row) { return std::to_string(row.rank); }},
    {"HOST", 80, 16, false, [](const RankRow& row) { return row.host.empty() ? "-" : row.host; }},
    {"PID", 120, 10, true,
     [](const RankRow& row) { return row.pid != 0 ? std::to_string(row.pid) : "-"; }},
    {"STATE", 0, 7, false, [](const RankRow& row) { return std::string(name_of(row.state)); }},
    {"QUIET", 40, 7, true,
     [](const RankRow& row) {
       return row.quiet_seconds ? describe_duration(from_seconds(*row.quiet_seconds)) : "-";
     }},
    {"CALLS/s", 70, 10, true,
     [](const RankRow& row) {
       const double rate = row.calls_a_second.value_or(0);
       return row.calls_a_second ? fmt::format("{:.{}f}", rate, rate < 100 ? 1 : 0) : "-";
     }},
    {"BYTES/s", 80, 10, true,
     [](const RankRow& row) {
       const double rate = std::min(row.bytes_a_second.value_or(0), 1e18);
       return row.bytes_a_second ? describe_bytes(static_cast<std::uint64_t>(rate)) : "-";
     }},
    {"WAITS", 100, 6, true, [](const RankRow& row) { return percent_of(row.waiting); }},
    {"LATE", 50, 6, true, [](const RankRow& row) { return percent_of(row.late); }},
    {"CALL", 0, kUnlimited, false,
     [](const RankRow& row) {
       return row.call.empty() ? "-" : (row.in_call ? "" : "after ") + row.call;
     }},
}};

}  // namespace

TopView make_top_view(const Verdict& verdict) {
  TopView view{headline_of(verdict)};
  if (verdict.job == nullptr) return view;
  const Job& job = *verdict.job;
  const JobState state(job);
  for (RankIndex index = 0; index < state.rank_count(); ++index) {
    view.rows.push_back(make_row(job, job.ranks[index], state.of(index)));
    add_time_shares(verdict.diagnosis.breakdown, index, view.rows.back());
  }
  std::set<int> culprits;
  for (const Finding& finding : verdict.diagnosis.findings) {
    for (const int number : finding.culprit_numbers(job)) culprits.insert(number);
  }
  for (const int number : job.missing_ranks) view.rows.push_back({number});
  for (RankRow& row : view.rows) {
    if (culprits.contains(row.rank)) row.state = RowState::kCulprit;
  }
  view.has_finding = !verdict.diagnosis.findings.empty();
  view.summary = summarize_rows(verdict, view.rows);
  return view;
}

void sort_rows(std::vector<RankRow>& rows, RankOrder order) {
  const auto descending = [](std::optional<double> value) { return -value.value_or(-HUGE_VAL); };
  const auto key_of = [&](const RankRow& row) -> std::pair<RowState, double> {
    switch (order) {
      case RankOrder::kAttention:
        // Ranks enter and leave calls all the time, which should not reorder the rows.
        return {row.state == RowState::kInCall ? RowState::kRunning : row.state,
                row.late >= kNotablyLate ? descending(row.late) : 0};
      case RankOrder::kQuiet: return {{}, descending(row.quiet_seconds)};
      case RankOrder::kLate: return {{}, descending(row.late)};
      case RankOrder::kCalls: return {{}, descending(row.calls_a_second)};
      case RankOrder::kBytes: return {{}, descending(row.bytes_a_second)};
      default: return {};
    }
  };
  std::ranges::sort(rows, [&](const RankRow& left, const RankRow& right) {
    if (order == RankOrder::kHost && left.host != right.host) return left.host < right.host;
    return std::pair(key_of(left), left.rank) < std::pair(key_of(right), right.rank);
  });
}

std::vector<std::string> table_lines(const std::vector<RankRow>& rows, std::size_t first,
                                     std::size_t count, std::size_t width) {
  first = std::min(first, rows.size());
  std::vector<Letter> lines(1 + std::min(count, rows.size() - first), {"", 0});
  for (const TopColumn& column : kTopColumns) {
    if (width < column.least_width) continue;
    std::vector<Letter> cells;
    const std::size_t room = width - std::min(width, lines[0].width);
    const std::size_t most = width == kUnlimited ? room : std::min(room, column.most_letters);
    std::size_t widest = 0;
    for (std::size_t line = 0; line < lines.size(); ++line) {
      const std::string text = line == 0 ? column.heading : column.text_of(rows[first + line - 1]);
      widest = std::max(widest, cells.emplace_back(fit_letters(letters_of(text), most)).width);
    }
    const std::string_view gap = width < 100 ? " " : "  ";
    for (std::size_t line = 0; line < lines.size(); ++line) {
      const std::string padding(widest - cells[line].width, ' ');
      lines[line].bytes +=
          column.is_number ? padding + cells[line].bytes : cells[line].bytes + padding;
      lines[line].bytes += gap;
      lines[line].width += widest + gap.size();
    }
  }
  return transformed(lines, [](const Letter& line) {
    return line.bytes.substr(0, line.bytes.find_last_not_of(' ') + 1);
  });
}

std::vector<std::string> wrap_lines(std::string_view text, std::size_t width, std::size_t most) {
  const std::vector<Letter> letters = letters_of(text);
  std::span<const Letter> rest = letters;
  std::vector<std::string> lines;
  while (lines.size() + 1 < most && width_of(rest) > width) {
    std::size_t space = 0;
    for (std::size_t at = 0, used = 0; used <= width; used += rest[at++].width) {
      if (rest[at].bytes == " ") space = at;
    }
    if (space == 0) break;
    lines.push_back(fit_letters(rest.first(space), width).bytes);
    rest = rest.subspan(space + 1);
  }
  lines.push_back(fit_letters(rest, width).bytes);
  return lines;
}

}  // namespace ringside
