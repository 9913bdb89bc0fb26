// Numbers and names as people read them.
#pragma once

#include <charconv>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/clock.h"

namespace ringside {

// The whole of `text` as an integer, or nothing.
template <class Integer>
std::optional<Integer> parse_integer(std::string_view text, int base = 10) {
  Integer value{};
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value, base);
  if (error != std::errc() || end != text.data() + text.size()) return std::nullopt;
  return value;
}

// The whole of `text` as a decimal number, or nothing.
std::optional<double> parse_number(std::string_view text);

// ASCII only.
std::string lower_case(std::string_view text);
std::string upper_case(std::string_view text);
std::string_view trim(std::string_view text);

// Empty pieces are left out.
std::vector<std::string_view> split(std::string_view text, char separator);

// Escapes control characters, so that a name from the job cannot steer a terminal.
std::string printable(std::string_view text);

// With U+FFFD in place of whatever is not UTF-8. A last character that was cut in two is left out.
std::string valid_utf8(std::string text);

// Shortens longer text to `most_bytes`, keeping whole characters and ending in "...".
std::string ellipsized(std::string_view text, std::size_t most_bytes);

// "; did you mean X?" if one of the words is nearly `text`; else "".
std::string suggestion_for(std::string_view text, const std::vector<std::string>& words);

// Writes "ringside: MESSAGE" as one line on standard error.
void tell_user(std::string_view message);

// "1 rank" or "8 ranks"
std::string counted(std::uint64_t count, std::string_view noun);
// "rank 5" or "ranks 0-4, 6, 7", for sorted ranks. Long lists are cut short.
std::string describe_ranks(const std::vector<int>& ranks);
// "25 MiB"
std::string describe_bytes(std::uint64_t bytes);
// "61 s"
std::string describe_duration(Nanoseconds duration);
// "exited with status 1" or "was killed by SIGKILL" for a wait(2) status; "ended" for -1.
std::string describe_wait_status(int status);

}  // namespace ringside
