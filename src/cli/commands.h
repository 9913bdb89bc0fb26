#pragma once

#include <span>
#include <string>
#include <vector>

namespace ringside {

inline constexpr int kExitNoFinding = 0;
inline constexpr int kExitFindings = 1;
inline constexpr int kExitError = 2;

struct RunOptions {
  std::vector<std::string> command;
  std::string output;
  bool trace = false;
  double stall_after_seconds = 60;
  std::string on_stall = "report";
  std::string on_verdict;
  std::string kernel_events = "auto";
};

struct WhyOptions {
  std::string recording;
  int attempt = 0;
  bool json = false;
  bool all = false;
};

struct ExportOptions {
  std::string recording;
  int attempt = 0;
  std::string format;
  std::string output = "-";
};

// These throw std::exception with a message for the user.
[[noreturn]] void run_job(const RunOptions& options, std::span<char> own_arguments);
int explain_job(const WhyOptions& options);
int export_job(const ExportOptions& options);

}  // namespace ringside
