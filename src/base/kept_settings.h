// Which of the communication libraries' settings may go into a recording. The probe uses this too,
// so it needs only the C runtime.
#pragma once

#include <algorithm>
#include <array>
#include <cctype>
#include <string_view>

namespace ringside {

inline bool contains_in_any_case(std::string_view text, std::string_view upper_case_word) {
  const auto same = [](unsigned char letter, char upper) { return std::toupper(letter) == upper; };
  return std::search(text.begin(), text.end(), upper_case_word.begin(), upper_case_word.end(),
                     same) != text.end();
}

// `entry` is NAME=VALUE.
inline bool is_communication_setting(std::string_view name, std::string_view entry) {
  constexpr std::array<std::string_view, 5> kPrefixes = {"NCCL_", "RCCL_", "TORCH_NCCL_", "UCX_",
                                                         "FI_"};
  constexpr std::array<std::string_view, 8> kSecretWords = {"TOKEN", "SECRET", "PASS",   "KEY",
                                                            "CRED",  "AUTH",   "COOKIE", "HEADER"};
  // An InfiniBand partition key is no secret. A URL may hold one.
  const auto names_secret = [&](std::string_view word) {
    return name != "NCCL_IB_PKEY" && contains_in_any_case(entry, word);
  };
  return std::ranges::any_of(kPrefixes,
                             [&](std::string_view prefix) { return name.starts_with(prefix); }) &&
         std::ranges::none_of(kSecretWords, names_secret) &&
         entry.find("://") == std::string_view::npos;
}

}  // namespace ringside
