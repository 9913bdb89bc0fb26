#include "base/text.h"

#include <fmt/format.h>
#include <sys/wait.h>
#include <nlohmann/json.hpp>

#include <algorithm>
#include <array>
#include <cctype>
#include <csignal>

#include "base/files.h"
#include "base/utf8.h"

namespace ringside {
namespace {

std::string signal_name(int number) {
  switch (number) {
    case SIGHUP: return "SIGHUP";
    case SIGINT: return "SIGINT";
    case SIGQUIT: return "SIGQUIT";
    case SIGILL: return "SIGILL";
    case SIGABRT: return "SIGABRT";
    case SIGBUS: return "SIGBUS";
    case SIGFPE: return "SIGFPE";
    case SIGKILL: return "SIGKILL";
    case SIGSEGV: return "SIGSEGV";
    case SIGPIPE: return "SIGPIPE";
    case SIGTERM: return "SIGTERM";
    default: return fmt::format("signal {}", number);
  }
}

// Levenshtein distance, with a swap of two neighbours counted as one edit.
std::size_t edit_distance(std::string_view from, std::string_view to) {
  std::vector<std::vector<std::size_t>> cost(from.size() + 1,
                                             std::vector<std::size_t>(to.size() + 1));
  for (std::size_t row = 0; row <= from.size(); ++row) {
    for (std::size_t column = 0; column <= to.size(); ++column) {
      std::size_t& here = cost[row][column] = row + column;
      if (row == 0 || column == 0) continue;
      here = std::min({cost[row - 1][column] + 1, cost[row][column - 1] + 1,
                       cost[row - 1][column - 1] + (from[row - 1] != to[column - 1] ? 1 : 0)});
      if (row > 1 && column > 1 && from[row - 1] == to[column - 2] &&
          from[row - 2] == to[column - 1]) {
        here = std::min(here, cost[row - 2][column - 2] + 1);
      }
    }
  }
  return cost.back().back();
}

std::string change_case(std::string_view text, int (*change)(int)) {
  std::string result(text);
  for (char& letter : result) {
    letter = static_cast<char>(change(static_cast<unsigned char>(letter)));
  }
  return result;
}

}  // namespace

std::optional<double> parse_number(std::string_view text) {
  double value = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
  if (error != std::errc() || end != text.data() + text.size()) return std::nullopt;
  return value;
}

std::string lower_case(std::string_view text) { return change_case(text, tolower); }
std::string upper_case(std::string_view text) { return change_case(text, toupper); }

std::string_view trim(std::string_view text) {
  constexpr std::string_view kSpace = " \t\r\n";
  text.remove_prefix(std::min(text.find_first_not_of(kSpace), text.size()));
  return text.substr(0, text.find_last_not_of(kSpace) + 1);
}

std::vector<std::string_view> split(std::string_view text, char separator) {
  std::vector<std::string_view> pieces;
  while (!text.empty()) {
    const std::size_t end = std::min(text.find(separator), text.size());
    if (end > 0) pieces.push_back(text.substr(0, end));
    text.remove_prefix(std::min(end + 1, text.size()));
  }
  return pieces;
}

std::string printable(std::string_view text) {
  std::string result;
  for (std::size_t at = 0; at < text.size(); ++at) {
    const auto byte = static_cast<unsigned char>(text[at]);
    const auto next = static_cast<unsigned char>(at + 1 < text.size() ? text[at + 1] : 0);
    if (byte == 0xc2 && next >= 0x80 && next < 0xa0) {  // A C1 control, in UTF-8.
      result += fmt::format("\\u{:04x}", next);
      ++at;
    } else if (byte < 0x20 || byte == 0x7f) {
      result += fmt::format("\\x{:02x}", byte);
    } else {
      result += text[at];
    }
  }
  return result;
}

std::string valid_utf8(std::string text) {
  if (std::ranges::all_of(text, [](unsigned char byte) { return byte < 0x80; })) return text;
  text.resize(without_cut_character(text).size());
  using Json = nlohmann::json;
  return Json::parse(Json(text).dump(-1, ' ', false, Json::error_handler_t::replace));
}

std::string ellipsized(std::string_view text, std::size_t most_bytes) {
  if (text.size() <= most_bytes) return std::string(text);
  return std::string(without_cut_character(text.substr(0, most_bytes - 3))) + "...";
}

std::string suggestion_for(std::string_view text, const std::vector<std::string>& words) {
  const std::string* nearest = nullptr;
  std::size_t least = text.size() < 6 ? 2 : 3;
  for (const std::string& word : words) {
    const std::size_t distance = edit_distance(lower_case(text), lower_case(word));
    if (distance < least) nearest = &word;
    least = std::min(least, distance);
  }
  return nearest != nullptr ? fmt::format("; did you mean {}?", *nearest) : "";
}

void tell_user(std::string_view message) {
  write_all(STDERR_FILENO, "ringside: " + printable(message) + "\n");
}

std::string counted(std::uint64_t count, std::string_view noun) {
  return fmt::format("{} {}{}", count, noun, count == 1 ? "" : "s");
}

std::string describe_ranks(const std::vector<int>& ranks) {
  constexpr int kMostPieces = 16;
  std::string text = ranks.size() == 1 ? "rank " : "ranks ";
  int pieces = 0;
  for (std::size_t first = 0; first < ranks.size();) {
    if (++pieces > kMostPieces) return fmt::format("{} and {} more", text, ranks.size() - first);
    std::size_t last = first;
    while (last + 1 < ranks.size() && ranks[last + 1] == ranks[last] + 1) ++last;
    if (last == first + 1) last = first;
    text += fmt::format("{}{}", first > 0 ? ", " : "", ranks[first]);
    if (last > first) text += fmt::format("-{}", ranks[last]);
    first = last + 1;
  }
  return text;
}

std::string describe_bytes(std::uint64_t bytes) {
  constexpr std::array kUnits = {"B", "KiB", "MiB", "GiB", "TiB"};
  auto size = static_cast<double>(bytes);
  std::size_t unit = 0;
  for (; size >= 1024 && unit + 1 < kUnits.size(); ++unit) size /= 1024;
  return size >= 100 ? fmt::format("{:.0f} {}", size, kUnits[unit])
                     : fmt::format("{:.3g} {}", size, kUnits[unit]);
}

std::string describe_duration(Nanoseconds duration) {
  const double seconds = to_seconds(duration);
  if (seconds < 1) return fmt::format("{:.0f} ms", seconds * 1000);
  if (seconds < 10) return fmt::format("{:.1f} s", seconds);
  if (seconds < 600) return fmt::format("{:.0f} s", seconds);
  if (seconds < 7200) return fmt::format("{:.0f} min", seconds / 60);
  return fmt::format("{:.1f} h", seconds / 3600);
}

std::string describe_wait_status(int status) {
  if (status < 0) return "ended";
  if (WIFSIGNALED(status)) return "was killed by " + signal_name(WTERMSIG(status));
  return fmt::format("exited with status {}", WEXITSTATUS(status));
}

}  // namespace ringside
