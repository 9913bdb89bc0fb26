#include "base/text.h"
#include "import/log/lines.h"
#include "import/scan.h"

namespace ringside::importer {

namespace {

constexpr std::size_t kLongestMessageLine = 400;

// "package.Error: text", or just the name.
bool names_exception(std::string_view line) {
  const std::string_view name = line.substr(0, line.find(':'));
  const auto is_of_name = [](unsigned char letter) {
    return std::isalnum(letter) != 0 || letter == '.' || letter == '_';
  };
  const std::string_view last = name.substr(name.rfind('.') + 1);
  return !last.empty() && std::ranges::all_of(name, is_of_name) &&
         (std::isupper(static_cast<unsigned char>(last[0])) != 0 || last.size() < name.size());
}

}  // namespace

bool TracebackReader::read_frame(std::string_view line) {
  constexpr std::size_t kMostFrames = 256;
  std::string_view file;
  std::string_view function;
  int number = 0;
  if (!scan(line, "File \"{}\", line {}, in {}", file, number, function)) return false;
  if (is_sequel_) return true;
  if (error_.frames.size() >= kMostFrames) error_.frames.erase(error_.frames.begin());
  error_.frames.push_back({0, 0, "", Language::kPython, ellipsized(trim(function), 200),
                           ellipsized(file, 500), number, ""});
  return true;
}

// The first exception of a chain is the cause.
void TracebackReader::begin_next() {
  is_sequel_ = true;
  is_chained_ = false;
  lines_after_ = 0;
}

bool TracebackReader::read(std::string_view line) {
  constexpr int kMostLinesAfter = 12;
  constexpr std::size_t kLongestMessage = 2000;
  line.remove_prefix(std::min(indent_, line.size()));
  if (has(line, "Original Traceback (most") ||
      (error_.origin < 0 && scan(line, "call last): (RANK {})", error_.origin))) {
    // A DataLoader or a checkpoint repeats another's exception, and shows where that was raised.
    if (!is_sequel_) error_.frames.clear();
    lines_after_ = 0;
    return true;
  }
  if (has(line, "Traceback (most recent")) {
    if (!is_chained_) return false;
    begin_next();
    return true;
  }
  if (lines_after_ == 0) {
    if (read_frame(line) || !names_exception(line)) return true;
    lines_after_ = 1;
    const std::size_t colon = std::min(line.find(':'), line.size());
    if (is_sequel_) {
      error_.sequel = ellipsized(line, kLongestMessageLine);
    } else {
      error_.type = ellipsized(line.substr(0, colon), 100);
      error_.message =
          ellipsized(trim(line.substr(std::min(colon + 1, line.size()))), kLongestMessageLine);
    }
    return true;
  }
  if (has_any(line, {"During handling of the above", "The above exception was the direct cause"})) {
    is_chained_ = true;
  } else if (std::string& text = is_sequel_ ? error_.sequel : error_.message;
             text.size() < kLongestMessage &&
             has_any(line, {"ncclSystemError", "ncclRemoteError", "Connection ", "truncated",
                            "Cuda failure", "Duplicate GPU", "NET/IB", "monitoredBarrier",
                            "Socket Timeout"})) {
    // Other processes' lines may come in between, so only those that tell the cause are kept.
    text += "\n" + ellipsized(line, kLongestMessageLine);
  }
  return is_chained_ ? ++lines_after_ <= 2 * kMostLinesAfter : ++lines_after_ <= kMostLinesAfter;
}

std::optional<LoggedError> TracebackReader::finish() && {
  if (error_.type.empty()) return std::nullopt;
  std::ranges::reverse(error_.frames);
  return std::move(error_);
}

ErrorKind classify(const LoggedError& error) {
  const std::string text = error.type + ": " + error.message + "\n" + error.sequel;
  const std::string words = lower_case(text);
  if (has_any(text, {"KeyboardInterrupt", "SystemExit", "SignalException", "ChildFailedError",
                     "ProcessExitedException", "ProcessRaisedException", "CalledProcessError",
                     "killed by signal: Terminated", "killed by signal: Interrupt"})) {
    return ErrorKind::kTeardown;
  }
  const auto is_of_c10d = [](const StackFrame& frame) {
    return has_any(frame.file, {"torch/distributed/distributed_c10d.py", "distributed/rendezvous"});
  };
  // A download that times out is the rank's own trouble.
  const bool may_be_of_library =
      has_any(error.type, {"RuntimeError", "Dist"}) || !error.sequel.empty();
  const bool is_communication =
      (may_be_of_library &&
       has_any(words, {"nccl", "gloo", "c10d", "distbackenderror", "diststoreerror",
                       "distnetworkerror", "monitoredbarrier", "watchdog", "socket timeout"})) ||
      (!error.frames.empty() && is_of_c10d(error.frames[0]));
  if (!is_communication || has_any(text, {"CUDA error: ", "HIP error: "})) return ErrorKind::kOwn;
  if (has_any(words, {"timed out", "timeout", "failed to pass monitoredbarrier"})) {
    return ErrorKind::kTimeout;
  }
  // Either side of a mismatch may be the one that finds a message too long.
  if (has_any(words, {"remote process", "ncclremoteerror", "connection ", "broken pipe", "aborted",
                      "truncated", "got completion", "got 0 bytes", "read error", "preamble",
                      "reached monitoredbarrier", "mismatch", "same model across"})) {
    return ErrorKind::kLostPeer;
  }
  const bool is_vague =
      has_any(words, {"system error", "internal error", "internal check", "invalid usage"});
  return is_vague && !has_any(words, {"cuda failure", "out of memory", "duplicate gpu"})
             ? ErrorKind::kUnclear
             : ErrorKind::kOwn;
}

}  // namespace ringside::importer
