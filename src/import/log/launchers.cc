// The lines in which torchrun, Slurm and mpirun say how processes ended.
#include <fmt/format.h>

#include <csignal>

#include "base/text.h"
#include "import/log/labels.h"
#include "import/log/lines.h"
#include "import/scan.h"

namespace ringside::importer {
namespace {

// Python gives a signal as a negative code.
std::int32_t status_of_code(int code) {
  constexpr int kLastSignal = 64;
  if (code < 0) return code >= -kLastSignal ? -code : kUnknownStatus;
  return (code & 0xff) << 8;
}

// srun has the C library's words for a signal, whatever machine reads them.
std::int32_t status_in_words(std::string_view words) {
  constexpr auto kSignals =
      std::to_array<std::pair<std::string_view, int>>({{"Killed", SIGKILL},
                                                       {"Out Of Memory", SIGKILL},
                                                       {"Terminated", SIGTERM},
                                                       {"Aborted", SIGABRT},
                                                       {"Segmentation fault", SIGSEGV},
                                                       {"Bus error", SIGBUS},
                                                       {"Illegal instruction", SIGILL},
                                                       {"Floating point exception", SIGFPE}});
  if (int code = 0; scan(words, "exit code {}", code)) return status_of_code(code);
  for (const auto& [text, signal] : kSignals) {
    if (words.starts_with(text)) return signal;
  }
  return kUnknownStatus;
}

}  // namespace

void LauncherReader::add(Exit exit) {
  exit.was_told = exit.was_told || is_ending_job_ || told_.contains({exit.label, exit.pid});
  if (std::ssize(log_.exits) < kLargestJob) log_.exits.push_back(std::move(exit));
}

bool LauncherReader::is_ending(const Label& label) const {
  const auto told = told_.lower_bound({label.text, 0});
  return is_ending_job_ || (told != told_.end() && told->first == label.text);
}

bool LauncherReader::read_summary(std::string_view line, const Label& label) {
  const auto summary = summaries_.find(label.text);
  if (summary == summaries_.end()) return false;
  Exit& exit = summary->second;
  std::string_view host;
  int code = 0;
  if (scan(line, "  host      : {}", host)) {
    exit.host = ellipsized(trim(host), 100);
  } else if (scan(line, "  exitcode  : {} (pid: {})", code, exit.pid)) {
    exit.wait_status = status_of_code(code);
    if (is_rank(exit.rank)) add(exit);
  } else if (trim(line).starts_with("=====")) {
    summaries_.erase(summary);
  } else {
    return scan(line, "  rank      : {} (local_rank: {})", exit.rank, exit.local_rank);
  }
  return true;
}

bool LauncherReader::read_torchrun(std::string_view line, const Label& label) {
  Exit exit{.time = time_in_line(line), .label = label.text};
  int code = 0;
  if (scan(line, "Sending process {} closing signal", exit.pid)) {
    exit.was_told = true;
    if (std::ssize(told_) < kLargestJob) told_.emplace(label.text, exit.pid);
    add(std::move(exit));
  } else if (scan(line, "failed (exitcode: {}) local_rank: {} (pid: {})", code, exit.local_rank,
                  exit.pid)) {
    exit.wait_status = status_of_code(code);
    const std::vector<std::string_view> words = split(line.substr(0, 64), ' ');
    const auto [earlier, is_first] = failures_.try_emplace(
        {label.text, std::string(words.size() > 2 ? words[2] : "")}, exit.time);
    // Without labels, the launchers of several containers look alike, but fail at about one time.
    has_restarted_ = has_restarted_ || (!is_first && exit.time > earlier->second + kSecond);
    add(std::move(exit));
  } else if (has(line, "death signal, shutting down")) {
    is_ending_job_ = true;
  } else if (trim(line) == "Failures:" || has(line, "Root Cause (first observed")) {
    exit.time = 0;
    for (auto each = failures_.lower_bound({label.text, ""});
         each != failures_.end() && each->first.first == label.text; ++each) {
      each->second = kNever;
    }
    summaries_[label.text] = std::move(exit);
  } else {
    return false;
  }
  if (std::ssize(log_.launchers) < kLargestJob) log_.launchers.insert(label.text);
  return true;
}

bool LauncherReader::read_slurm(std::string_view line) {
  constexpr std::size_t kMostEvents = 8;
  const auto add_event = [&](std::string event) {
    if (log_.events.size() < kMostEvents) log_.events.insert(std::move(event));
  };
  std::string_view host;
  std::string_view plural;
  std::string_view tasks;
  std::string_view words;
  if (scan(line, "srun: error: {}: task{} {}: {}", host, plural, tasks, words)) {
    for (const std::string_view range : split(tasks, ',')) {
      int first = -1;
      convert_field(range, first);
      int last = first;
      scan(range, "-{}", last);
      for (int task = first; is_rank(task) && task <= last && std::ssize(log_.exits) < kLargestJob;
           ++task) {
        add({.task = task,
             .host = has_any(host, {"[", ","}) ? "" : ellipsized(host, 100),
             .wait_status = status_in_words(words),
             .out_of_memory = words.starts_with("Out Of Memory")});
      }
    }
  } else if (has(line, "*** ") && has(line, " CANCELLED AT ")) {
    is_ending_job_ = true;
    add_event(scan(line, " DUE TO {} ***", words)
                  ? "Slurm ended the job, due to " + lower_case(ellipsized(words, 80))
                  : "Slurm cancelled the job");
  } else if (scan(line, "srun: error: Node failure on {}", host)) {
    add_event("Slurm reports the failure of " + ellipsized(trim(host), 100));
  } else if (has_any(line, {"oom-kill event", "oom_kill event"})) {
    add_event("Slurm reports that a process was killed for lack of host memory");
  } else if (has_any(line, {"srun: Terminating", "srun: Job step aborted"})) {
    is_ending_job_ = true;
  } else {
    return false;
  }
  return true;
}

bool LauncherReader::read(std::string_view line, const Label& label) {
  if (read_torchrun(line, label) || read_summary(line, label) || read_slurm(line)) return true;
  Exit exit;
  std::string_view host;
  int signal = 0;
  if (!scan(line, "noticed that process rank {} with PID {} on node {} exited on signal {} ",
            exit.task, exit.pid, host, signal)) {
    return false;
  }
  exit.host = ellipsized(host, 100);
  exit.wait_status = status_of_code(signal > 0 ? -signal : 0);
  add(std::move(exit));
  return true;
}

}  // namespace ringside::importer
