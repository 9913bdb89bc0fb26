// The table of `ringside top`. It holds only text and numbers, so it outlives its recording.
#pragma once

#include <limits>

#include "analysis/verdict.h"

namespace ringside {

// In order of importance.
enum class RowState : std::uint8_t {
  kCulprit,
  kFailed,
  kStopped,
  kUnseen,
  kWaiting,
  kInCall,
  kRunning,
  kEnded,
};

struct RankRow {
  int rank = 0;
  std::string host{};
  int pid = 0;
  RowState state = RowState::kUnseen;
  // The call that the rank is in, or else its last.
  std::string call{};
  bool in_call = false;
  // The time since the last sign of progress.
  std::optional<double> quiet_seconds{};
  std::optional<double> calls_a_second{};
  std::optional<double> bytes_a_second{};
  // Shares of the time: waiting for other ranks, and taking longer between calls than its peers.
  std::optional<double> waiting{};
  std::optional<double> late{};
};

struct TopView {
  // The verdict's first line, or why there is none.
  std::string headline;
  std::string summary{};
  bool has_finding = false;
  std::vector<RankRow> rows{};
};

TopView make_top_view(const Verdict& verdict);

enum class RankOrder : std::uint8_t { kAttention, kRank, kHost, kQuiet, kLate, kCalls, kBytes };
inline constexpr std::array kRankOrderNames = {"attention", "rank",  "host", "quiet",
                                               "late",      "calls", "bytes"};

void sort_rows(std::vector<RankRow>& rows, RankOrder order);

inline constexpr std::size_t kUnlimited = std::numeric_limits<std::size_t>::max();

// The heading, and then `count` rows from `first` on. A narrow terminal gets fewer columns.
std::vector<std::string> table_lines(const std::vector<RankRow>& rows, std::size_t first,
                                     std::size_t count, std::size_t width);

// Wraps into at most `most` lines. As in the table, widths follow LC_CTYPE.
std::vector<std::string> wrap_lines(std::string_view text, std::size_t width, std::size_t most);

}  // namespace ringside
