#include "import/log/reader.h"

#include <fmt/format.h>

#include <unordered_map>

#include "base/text.h"
#include "import/log/labels.h"
#include "import/log/lines.h"
#include "import/log/search.h"
#include "import/scan.h"

namespace ringside::importer {
namespace {

// Every line that begins something to read has one of these.
constexpr auto kPhrases = std::to_array<std::string_view>({"NCCL INFO",
                                                           "NCCL WARN",
                                                           "createT:",
                                                           "ProcessGroupNCCL",
                                                           "WorkNCCL(",
                                                           "[TC][rank",
                                                           "Traceback (most",
                                                           "closing signal",
                                                           "failed (exitcode",
                                                           "death signal",
                                                           "Failures:",
                                                           "Root Cause (",
                                                           "srun: error",
                                                           "srun: Terminating",
                                                           "srun: Job step",
                                                           "CANCELLED AT",
                                                           "oom-kill event",
                                                           "oom_kill event",
                                                           "noticed that process",
                                                           "-- Process ",
                                                           "Timed out waiting",
                                                           "closed by peer",
                                                           "  what():",
                                                           "Job summary",
                                                           "Process "});
static_assert(std::ranges::all_of(kPhrases, [](std::string_view phrase) {
  return phrase.size() >= PhraseSearch::kShortestPhrase;
}));

const PhraseSearch& phrase_search() {
  static const PhraseSearch search(kPhrases);
  return search;
}

class LogReader {
 public:
  explicit LogReader(Log& log) : log_(log), file_label_(label_of_file(log.path)), launchers_(log) {}

  // `text` is whole lines.
  void read_block(std::string_view text) {
    while (!text.empty() && !launchers_.has_restarted()) {
      if (lines_to_follow_ == 0) {
        const std::size_t found = phrase_search().find(text);
        if (found == std::string_view::npos) return;
        text.remove_prefix(text.rfind('\n', found) + 1);
      }
      const std::size_t end = std::min(text.find('\n'), text.size());
      read_line(text.substr(0, end));
      text.remove_prefix(std::min(end + 1, text.size()));
      if (!is_open()) {
        lines_to_follow_ = 0;
      } else if (lines_to_follow_ == 0 || --lines_to_follow_ == 0) {
        close();
      }
    }
  }

  void close() {
    while (!errors_.empty()) finish_error(errors_.begin());
    while (!spies_.empty()) finish_spy(spies_.begin());
    if (ras_) log_.ras = std::move(ras_->report());
    ras_.reset();
    stack_of_ = nullptr;
    launchers_.close();
  }

 private:
  // Other processes' lines may come between those of a traceback.
  static constexpr int kMostLinesBetween = 2000;
  static constexpr int kMostWithOnePid = 8;

  struct OpenError {
    Writer* writer;
    TracebackReader reader;
    bool is_of_watchdog = false;
    bool follows_teardown = false;
  };
  using Errors = std::map<std::string, OpenError, std::less<>>;
  using Spies = std::map<std::string, PySpyReader>;

  bool is_open() const {
    return !errors_.empty() || !spies_.empty() || ras_ || stack_of_ != nullptr ||
           launchers_.is_open();
  }

  void follow() { lines_to_follow_ = kMostLinesBetween; }

  Writer& writer_for(std::string_view key) {
    if (const auto known = log_.writers.find(key); known != log_.writers.end()) {
      return known->second;
    }
    if (std::ssize(log_.writers) >= kLargestJob) {
      throw std::runtime_error("it has lines of too many processes");
    }
    Writer& writer = log_.writers[std::string(key)];
    writer.label = label_;
    return writer;
  }

  // PyTorch's mark is the surest. Otherwise a process is known by its label, and by `detail`.
  std::string key_of(int rank, std::string_view detail = "") const {
    return rank >= 0 ? std::to_string(rank) : fmt::format("{}\n{}", label_.text, detail);
  }

  Writer& writer_of(int rank, std::string_view detail = "") {
    Writer& writer = writer_for(key_of(rank, detail));
    writer.rank = rank;
    return writer;
  }

  Writer& writer_of(const NcclLine& line) {
    const auto [first, last] = by_pid_.equal_range(line.pid);
    for (auto known = first; known != last; ++known) {
      if (known->second->host == line.host) return *known->second;
    }
    Writer& writer = writer_for(fmt::format("@{} {}", line.host, line.pid));
    writer.host = line.host;
    writer.pid = line.pid;
    // Containers give the ranks of thousands of nodes one pid.
    if (std::distance(first, last) < kMostWithOnePid) by_pid_.emplace(line.pid, &writer);
    return writer;
  }

  void read_line(std::string_view line) {
    if (line.find('\x1b') != std::string_view::npos) {
      plain_ = line;
      remove_colours(plain_);
      line = plain_;
    }
    if (line.starts_with("\xef\xbb\xbf")) line.remove_prefix(3);
    label_ = file_label_;
    take_prefixes(line, label_);
    if (label_.pid != 0 && has(line, "x across cluster]")) log_.is_filtered = true;
    // A progress bar redraws its line, and a process may write into the middle of another's.
    do {
      const std::string_view drawn = line.substr(0, line.find('\r'));
      const std::size_t end = std::min(drawn.find("[rank", 1), drawn.size());
      read_part(line.substr(0, end));
      line.remove_prefix(end);
      line.remove_prefix(std::min(line.find_first_not_of('\r'), line.size()));
    } while (!line.empty() && !launchers_.has_restarted());
  }

  void read_part(std::string_view text) {
    int rank = -1;
    if (std::string_view rest; text.starts_with("[rank") && scan(text, "[rank{}]:{}", rank, rest)) {
      text = rest.substr(rest.starts_with(' ') ? 1 : 0);
    }
    read_text(text, is_rank(rank) ? rank : -1);
  }

  void read_text(std::string_view text, int rank) {
    if (const std::optional<NcclLine> line = split_nccl_line(text)) {
      return read_nccl_line(*line, writer_of(*line));
    }
    if (stack_of_ != nullptr && read_call_frame(text, *stack_of_)) return;
    stack_of_ = nullptr;
    if (read_launcher(text)) return follow();
    if (has_any(text, {"ProcessGroupNCCL.cpp", "WorkNCCL(", "[TC][rank"}) &&
        !has(text, "Exception raised from") && read_watchdog(text, rank)) {
      return follow();
    }
    if (!continue_error(text, rank) && !continue_report(text)) begin(text, rank);
  }

  // Nothing announces a restart, so what was read is kept aside at each launcher's first failure.
  bool read_launcher(std::string_view text) {
    constexpr std::size_t kMostKeptAside = 64;
    const std::size_t failed = launchers_.failed_launchers();
    if (!launchers_.read(text, label_)) return false;
    if (launchers_.has_restarted()) {
      close();
      by_pid_.clear();
      last_watchdog_ = nullptr;
      log_ = std::move(first_attempt_);
      log_.events.emplace("torchrun restarted the job; this is its first attempt");
    } else if (launchers_.failed_launchers() > failed && failed < kMostKeptAside) {
      first_attempt_ = log_;
      for (const auto& [key, open] : errors_) {
        const auto writer = std::ranges::find_if(
            log_.writers, [own = open.writer](const auto& each) { return &each.second == own; });
        keep_error(open, first_attempt_.writers[writer->first]);
      }
    }
    return true;
  }

  // Returns false if the line may also be an exception's.
  bool read_watchdog(std::string_view text, int rank) {
    const int number = number_in_torch_line(text);
    const bool is_logged = text.starts_with('[') || has(text, ".cpp:") || has(text, "what():");
    if (rank < 0 && number < 0) {
      if (has(text, "Stack trace of the failed collective:")) stack_of_ = last_watchdog_;
      return false;
    }
    // The line after "terminate called" repeats one that had the rank.
    if (rank < 0 && has(text, "what():") && last_watchdog_ != nullptr) return true;
    Writer& writer = writer_of(rank, std::to_string(number));
    if (rank < 0) writer.number = number;
    last_watchdog_ = &writer;
    if (has(text, "Stack trace of the failed collective:")) stack_of_ = &writer;
    if (std::optional<LoggedError> error = read_torch_line(text, writer);
        error && !writer.watchdog_error) {
      // Its further lines have no rank.
      const std::string key = key_of(-1, "watchdog");
      if (const auto open = errors_.find(key); open != errors_.end()) finish_error(open);
      writer.watchdog_error = error;
      errors_.emplace(key, OpenError{&writer, TracebackReader(std::move(*error)), true});
    }
    return is_logged && !has(text.substr(0, text.find('[')), "Error: ");
  }

  bool continue_error(std::string_view text, int rank) {
    if (errors_.empty()) return false;
    if (const auto open = errors_.find(key_of(-1, "watchdog"));
        rank < 0 && open != errors_.end() &&
        (has(text, "Traceback (most") || !open->second.reader.read(text))) {
      finish_error(open);
    }
    const auto open = errors_.find(key_of(rank));
    if (open == errors_.end()) return false;
    if (has(text, "File \"")) follow();
    // After its last line, a traceback passes over those of others.
    const bool has_ended = open->second.reader.has_exception();
    if (open->second.reader.read(text)) return !has_ended || has(text, "Traceback (most");
    finish_error(open);
    return false;
  }

  void finish_error(Errors::iterator open) {
    Writer& writer = *open->second.writer;
    keep_error(std::move(open->second), writer);
    errors_.erase(open);
  }

  static void keep_error(OpenError open, Writer& writer) {
    constexpr std::size_t kMostKept = 64;
    std::optional<LoggedError> error = std::move(open.reader).finish();
    if (!error) return;
    error->follows_teardown = open.follows_teardown;
    if (open.is_of_watchdog) {
      writer.watchdog_error = std::move(error);
    } else if (!writer.traceback || !writer.traceback->is_fatal) {
      if (writer.traceback && writer.other_tracebacks.size() < kMostKept) {
        writer.other_tracebacks.push_back(std::move(*writer.traceback));
      }
      writer.traceback = std::move(error);
    }
  }

  bool continue_report(std::string_view text) {
    if (ras_ && ras_->read(text)) {
      follow();
      return true;
    }
    if (ras_) log_.ras = std::move(ras_->report());
    ras_.reset();
    const auto spy = spies_.find(label_.text);
    if (spy == spies_.end()) return false;
    if (spy->second.read(text)) {
      follow();
      return true;
    }
    finish_spy(spy);
    return false;
  }

  void finish_spy(Spies::iterator spy) {
    SpiedProcess& process = spy->second.process();
    if (!process.frames.empty() && std::ssize(log_.spied) < kLargestJob) {
      log_.spied.push_back(std::move(process));
    }
    spies_.erase(spy);
  }

  void read_stray_error(std::string_view text) {
    constexpr std::size_t kMostEvents = 8;
    std::string_view place;
    std::string_view what;
    if (scan(text, "what():  [enforce fail {}] {}", place, what) &&
        log_.events.size() < kMostEvents) {
      log_.events.insert("a process aborted with: " + ellipsized(what, 200));
    } else if (has_any(text, {"Timed out waiting", "closed by peer"})) {
      log_.has_caught_error = true;
    }
  }

  void begin(std::string_view text, int rank) {
    int number = 0;
    if (const std::size_t indent = text.find("Traceback (most"); indent != text.npos) {
      // PyTorch marks the lines of an exception only if nothing has caught it.
      const bool is_spawned = rank < 0 && spawned_ >= 0;
      Writer& writer = writer_of(rank, is_spawned ? fmt::format("spawned {}", spawned_) : "");
      if (is_spawned) writer.label.local_rank = std::exchange(spawned_, -1);
      errors_.insert_or_assign(
          key_of(rank), OpenError{&writer, TracebackReader(indent, rank >= 0 || is_spawned), false,
                                  launchers_.is_ending(label_)});
    } else if (scan(text, "-- Process {} terminated with", number) && is_rank(number)) {
      spawned_ = number;
      if (const auto open = errors_.find(key_of(-1)); open != errors_.end()) finish_error(open);
    } else if (trim(text) == "Job summary") {
      ras_.emplace();
    } else if (text.starts_with("Process ") && scan(text, "Process {}: ", number)) {
      spies_.try_emplace(label_.text, file_label_.task, number);
    } else if (has(text, "createT:")) {
      return read_proxy_line(text, writer_of(rank));
    } else {
      return read_stray_error(text);
    }
    follow();
  }

  Log& log_;
  const Label file_label_;
  Label label_;
  std::string plain_;
  // Spares most of the library's lines the making of a key.
  std::unordered_multimap<std::int32_t, Writer*> by_pid_;
  int lines_to_follow_ = 0;

  Log first_attempt_;
  LauncherReader launchers_;
  Errors errors_;
  Spies spies_;
  std::optional<RasReader> ras_;
  Writer* last_watchdog_ = nullptr;
  // Whose call the frames that follow are of.
  Writer* stack_of_ = nullptr;
  // The process of torch.multiprocessing.spawn whose traceback follows.
  int spawned_ = -1;
};

}  // namespace

void read_log(Input& input, Log& log) {
  // This is also the longest line. A longer one is read in pieces.
  constexpr std::size_t kBlock = std::size_t{256} * 1024;
  log.path = input.path();
  LogReader reader(log);
  std::string block(kBlock, '\0');
  std::size_t held = 0;
  try {
    while (const std::size_t count = input.read(block.data() + held, kBlock - held)) {
      const std::string_view text(block.data(), held + count);
      std::size_t whole = text.rfind('\n') + 1;
      if (whole == 0 && text.size() == kBlock) whole = text.rfind('\r') + 1;
      if (whole == 0 && text.size() == kBlock) whole = kBlock;
      reader.read_block(text.substr(0, whole));
      held = text.size() - whole;
      std::char_traits<char>::move(block.data(), block.data() + whole, held);
    }
    reader.read_block({block.data(), held});
  } catch (const std::runtime_error&) {
    reader.close();
    throw;
  }
  reader.close();
}

bool has_known_lines(std::string_view text) {
  return phrase_search().find(text) != std::string_view::npos;
}

}  // namespace ringside::importer
