// Tells from logs which ranks failed by themselves, which waited, and which did neither. Their
// times are too coarse to tell who came first, so this goes by what each error says.
#include <fmt/format.h>
#include <sys/wait.h>

#include <csignal>

#include "base/machine.h"
#include "base/text.h"
#include "base/types/frames.h"
#include "import/log/lines.h"
#include "import/log/ranks.h"
#include "import/scan.h"
#include "import/stack_calls.h"

namespace ringside::importer {
namespace {

std::string describe_logged_error(const LoggedError& error) {
  return fmt::format("{}: {}", error.type,
                     ellipsized(error.message.substr(0, error.message.find('\n')), 200));
}

RaisedException exception_of(const LoggedError& error) {
  RaisedException exception{.serial = 1, .count = 1, .is_uncaught = 1};
  assign_text(exception.type, std::string_view(error.type).substr(error.type.rfind('.') + 1));
  assign_text(exception.message, error.message);
  const auto users = std::ranges::find_if(error.frames, is_users_frame);
  if (users != error.frames.end()) {
    exception.line = users->line;
    assign_text(exception.function, users->function);
    assign_text(exception.file, Path(users->file).filename().native());
  }
  return exception;
}

bool has_failed(const std::optional<Exit>& exit) {
  return exit && exit->wait_status > 0 && !exit->was_told && exit->wait_status != SIGTERM;
}

// Python exits with status 1 after an exception.
bool has_raised(const std::optional<Exit>& exit) {
  return exit && has_failed(exit) && exit->wait_status == W_EXITCODE(1, 0);
}

// Watchdogs abort, and launchers terminate. Nothing but a fault sends the other signals unasked.
bool has_crashed(const std::optional<Exit>& exit) {
  return exit && has_failed(exit) && WIFSIGNALED(exit->wait_status) &&
         std::ranges::count(std::array{SIGKILL, SIGSEGV, SIGBUS, SIGILL, SIGFPE},
                            WTERMSIG(exit->wait_status)) > 0;
}

Group group_of(const FailedCall& call, int rank) {
  const bool is_world = call.group.empty() ? call.number == rank : call.is_world;
  if (is_world) return {.key = "NCCL 0", .name = "default_pg", .is_world = true};
  const bool is_shared = call.is_named_alike || (!call.group.empty() && call.number == rank);
  return {.key = is_shared ? "NCCL " + call.group : fmt::format("of {} {}", rank, call.group),
          .name = call.group_name};
}

class FailureFinder {
 public:
  FailureFinder(const LoggedJob& logged, JobData& job) : logged_(logged), job_(job) {}

  void run() {
    const LoggedError* unmarked = sole_unmarked_error();
    for (const auto& [number, rank] : logged_.ranks) {
      RankData& data = job_.ranks[number];
      describe(rank, data.process);
      const LoggedError* error = error_of(rank);
      if (error == nullptr && has_raised(rank.exit)) {
        error = unmarked;
      }
      weigh(number, rank, error, data);
      if (error != nullptr && !error->is_fatal && !data.process.exceptions.empty()) {
        data.process.caveat = "the program may have caught that exception, and failed of another";
      }
    }
    if (!has_own_failure_ && timed_out_.empty()) blame_unexplained_exit();
    add_monitored_barrier();
    if (!logged_.hides_ranks && !has_own_failure_) presume_silent_ranks_idle();
    add_notes();
  }

 private:
  void describe(const LoggedRank& rank, Process& process) {
    if (rank.exit) {
      process.host = rank.exit->host;
      process.pid = rank.exit->pid;
      process.wait_status = rank.exit->wait_status;
      process.out_of_memory = rank.exit->out_of_memory;
      if (rank.exit->wait_status != kUnknownStatus) process.end_cause = EndCause::kOthers;
    }
    for (const Writer* writer : rank.writers) {
      if (writer->pid == 0) continue;
      process.host = writer->host;
      process.pid = writer->pid;
      process.environment = writer->environment;
      process.network = writer->network;
      process.library = &kNccl;
      process.vendor = writer->release.starts_with("RCCL") ? Vendor::kRccl : Vendor::kNccl;
      process.library_release = writer->release;
      std::array<std::uint8_t, 3> parts{};
      scan(writer->release, " {}.{}.{}", parts[0], parts[1], parts[2]);
      process.library_version = parts[0] * 10000 + parts[1] * 100 + parts[2];
      for (const auto& [address, each] : writer->communicators) job_.note_size(each.size);
      return;
    }
  }

  // The one that ended it. A traceback has the user's line, which a watchdog's error lacks.
  static const LoggedError* error_of(const LoggedRank& rank) {
    const LoggedError* of_watchdog = nullptr;
    const LoggedError* printed = nullptr;
    for (const Writer* writer : rank.writers) {
      if (writer->traceback && writer->traceback->is_fatal) return &*writer->traceback;
      if (writer->traceback) printed = &*writer->traceback;
      if (writer->watchdog_error) of_watchdog = &*writer->watchdog_error;
    }
    return of_watchdog == nullptr && has_raised(rank.exit) ? printed : of_watchdog;
  }

  // A rank ended unasked and without a word, and nobody had timed out. Status 1 and SIGABRT are
  // also how a victim ends, so these count only if the others are seen to have lost it.
  void blame_unexplained_exit() {
    if (logged_.has_caught_error || !unmarked_errors().empty()) return;
    for (const auto& [number, rank] : logged_.ranks) {
      RankData& data = job_.ranks[number];
      const bool is_as_victim = has_raised(rank.exit) || WIFSIGNALED(data.process.wait_status);
      if (has_failed(rank.exit) && data.calls.empty() && error_of(rank) == nullptr &&
          (!is_as_victim || (!consequences_.empty() && !is_unheard(rank)))) {
        has_own_failure_ = true;
        data.process.end_cause = EndCause::kItself;
        data.process.caveat = "nothing says why it ended";
      }
    }
  }

  std::vector<const LoggedError*> unmarked_errors() const {
    std::vector<const LoggedError*> errors;
    for (const Writer* writer : logged_.other_writers) {
      for (const LoggedError& each : writer->other_tracebacks) errors.push_back(&each);
      if (writer->traceback) errors.push_back(&*writer->traceback);
    }
    std::erase_if(errors,
                  [](const LoggedError* each) { return classify(*each) == ErrorKind::kTeardown; });
    return errors;
  }

  // If all tracebacks without a rank are of one kind, each rank that failed without one had such.
  const LoggedError* sole_unmarked_error() const {
    const std::vector<const LoggedError*> errors = unmarked_errors();
    const auto is_as_last = [&](const LoggedError* each) {
      return classify(*each) == classify(*errors.back());
    };
    return !errors.empty() && !logged_.has_caught_error && std::ranges::all_of(errors, is_as_last)
               ? errors.back()
               : nullptr;
  }

  void weigh(int number, const LoggedRank& rank, const LoggedError* error, RankData& data) {
    ErrorKind kind = error != nullptr ? classify(*error) : ErrorKind::kTeardown;
    if (kind == ErrorKind::kOwn && error->origin >= 0 && error->origin != number) {
      kind = ErrorKind::kLostPeer;
    } else if (kind == ErrorKind::kOwn && error->follows_teardown && !has_failed(rank.exit)) {
      // A handler of SIGTERM may raise anything.
      kind = ErrorKind::kTeardown;
    }
    const bool has_timed_out = std::ranges::any_of(rank.writers, &Writer::has_timed_out);
    const bool has_dump = data.process.sees_waits;
    if (has_timed_out || kind == ErrorKind::kTimeout) {
      timed_out_.insert(number);
      data.process.reports_stall = true;
    }
    if (!has_timed_out &&
        (kind == ErrorKind::kOwn || (error == nullptr && has_crashed(rank.exit)) ||
         data.process.out_of_memory)) {
      has_own_failure_ = true;
      data.process.end_cause = EndCause::kItself;
      if (kind == ErrorKind::kOwn) data.process.exceptions.put(exception_of(*error));
      return;
    }
    if (!has_dump) add_watchdog_calls(number, rank, data);
    if (kind == ErrorKind::kTeardown) return add_own_warning(rank, data);
    if (kind != ErrorKind::kTimeout && kind != ErrorKind::kOwn) {
      consequences_[describe_logged_error(*error)].push_back(number);
      has_truncation_ = has_truncation_ || has(error->message, "truncated");
    }
    if (has(error->message, "failed to pass monitoredBarrier") && number == 0) barrier_ = error;
    if (kind == ErrorKind::kUnclear || std::ranges::any_of(data.calls, &Operation::is_unfinished)) {
      return;
    }
    std::int64_t waited = 0;
    if (!scan(error->message, "waiting {}ms", waited) &&
        !scan(error->message, "after {}ms", waited)) {
      scan(error->message, "monitoredBarrier in {} ms", waited);
    }
    Operation& call = data.add_wait(unknown_group(),
                                    function_in_python(error->frames).value_or(Function::kUnknown),
                                    plausible_duration(static_cast<double>(waited) * kMillisecond));
    call.datatype = DataType::kBytes;
    call.site = data.add_site(error->frames);
  }

  // A program that calls NCCL itself has no traceback.
  void add_own_warning(const LoggedRank& rank, RankData& data) {
    for (const Writer* writer : rank.writers) {
      if (!has_failed(rank.exit) || !data.calls.empty() ||
          !has_any(writer->first_warning, {"Cuda failure", "HIP failure", "Failed to CUDA"})) {
        continue;
      }
      has_own_failure_ = true;
      data.process.end_cause = EndCause::kItself;
      data.process.blocking_calls = {
          {.name = "NCCL", .result = 1, .message = writer->first_warning}};
    }
  }

  void add_watchdog_calls(int number, const LoggedRank& rank, RankData& data) {
    for (const Writer* writer : rank.writers) {
      for (const FailedCall& failed : writer->calls) {
        if (failed.time != 0 && failed.waited != 0) {
          first_timeout_ = std::min(first_timeout_, failed.time);
        }
        const Group group = group_of(failed, number);
        if (std::ranges::count(data.groups, group.key, &Group::key) > 0) continue;
        Operation& call = data.add_wait(group, function_named(failed.operation), failed.waited);
        call.group = static_cast<std::uint32_t>(data.calls.size());
        call.site = data.add_site(failed.frames);
        set_size(call, failed.input, failed.output);
        // Sends, receives and their batches have a counter of their own.
        if (!is_point_to_point(call.function) && failed.operation != "COALESCED" &&
            failed.sequence > 0 && failed.sequence < kNever) {
          data.groups[call.membership].collectives = call.sequence = failed.sequence;
        }
      }
    }
    for (const Writer* writer : rank.writers) {
      if (!writer->progress || !data.calls.empty()) continue;
      const auto [enqueued, completed] = *writer->progress;
      Group world{.key = "NCCL 0", .name = "default_pg", .is_world = true};
      if (writer->has_timed_out || enqueued != completed) {
        data.add_wait(enqueued != completed ? world : unknown_group(), Function::kUnknown);
        continue;
      }
      // It answered another rank's timeout, and had none itself.
      if (enqueued > 0 && enqueued < kNever) world.collectives = enqueued;
      data.join(world);
      data.process.sees_waits = true;
      if (!world.collectives) data.process.caveat = kSilent;
    }
  }

  // Rank 0 names those that have not come.
  void add_monitored_barrier() {
    std::string_view list;
    std::string_view plural;
    if (barrier_ == nullptr ||
        !scan(barrier_->message, "]: Rank{} {} failed to pass", plural, list)) {
      return;
    }
    for (const std::string_view item : split(list, ',')) {
      const int number = parse_integer<int>(trim(item)).value_or(-1);
      if (!is_rank(number)) continue;
      Process& process = job_.ranks[number].process;
      if (!std::exchange(process.sees_waits, true)) {
        process.caveat = "monitored_barrier names it by its number in that barrier's group";
      }
    }
  }

  int size() const { return std::max(job_.world_size, job_.ranks.rbegin()->first + 1); }

  // Whether all other ranks have timed out in one file, which thus would have this one's lines.
  bool is_only_gap(int number) const {
    constexpr int kFewestOthers = 3;
    const std::set<const Log*>& logs = logged_.ranks.at(*timed_out_.begin()).logs;
    const auto is_in_same_file = [&](int other) { return logged_.ranks.at(other).logs == logs; };
    return !timed_out_.contains(number) && std::ssize(timed_out_) >= kFewestOthers &&
           std::ssize(timed_out_) + 1 == size() && std::ranges::all_of(timed_out_, is_in_same_file);
  }

  // A rank that waits in a call times out about when the others do. So one that lived on until its
  // launcher ended it, and said nothing, was in none.
  void presume_silent_ranks_idle() {
    constexpr Nanoseconds kLongestSkew = 2 * kSecond;
    constexpr std::size_t kClearMajority = 3;
    if (timed_out_.empty()) return;
    std::vector<int> silent;
    bool had_time = true;
    for (int number = 0; number < size(); ++number) {
      const auto known = job_.ranks.find(number);
      if (known != job_.ranks.end() && known->second.process.sees_waits) continue;
      const auto rank = logged_.ranks.find(number);
      const std::optional<Exit> exit =
          rank != logged_.ranks.end() ? rank->second.exit : std::nullopt;
      if (!(exit && (exit->was_told || exit->wait_status == SIGTERM)) &&
          (has_failed(exit) || !is_only_gap(number))) {
        // It may be the one that the silent ranks wait for.
        return;
      }
      if (rank != logged_.ranks.end() && is_unheard(rank->second)) return;
      silent.push_back(number);
      // Gloo's timeout breaks its connections, so ranks that wait fail at once.
      had_time = had_time &&
                 (first_timeout_ == kNever ? !has_watchdog_lines()
                                           : exit && exit->time >= first_timeout_ + kLongestSkew);
    }
    if (!had_time && timed_out_.size() < kClearMajority * silent.size()) return;
    for (const int number : silent) {
      job_.ranks[number].process.sees_waits = true;
      job_.ranks[number].process.caveat = kSilent;
    }
  }

  bool has_watchdog_lines() const {
    return std::ranges::any_of(timed_out_, [&](int number) {
      return std::ranges::any_of(logged_.ranks.at(number).writers, &Writer::has_timed_out);
    });
  }

  // Whether its output may not be here: launchers can show rank 0's alone, or give each rank a
  // file.
  bool is_unheard(const LoggedRank& rank) const {
    const auto is_heard_apart = [&](const auto& other) {
      return std::ranges::any_of(other.second.writers, [&](const Writer* writer) {
        const Label& label = writer->label;
        return has(label.text, "\n") ? label.local_rank >= 0 && timed_out_ == std::set{0}
                                     : label.local_rank >= 0 || label.task == other.first;
      });
    };
    const auto heard = std::ranges::find_if(
        logged_.ranks, [](const auto& other) { return !other.second.writers.empty(); });
    return rank.logs.empty() && heard != logged_.ranks.end() && is_heard_apart(*heard);
  }

  void add_notes() {
    constexpr std::size_t kMostOfAKind = 3;
    std::vector<std::string>& notes = job_.notes;
    std::size_t count = 0;
    for (const auto& [text, ranks] : has_own_failure_ ? decltype(consequences_)() : consequences_) {
      if (++count <= kMostOfAKind) notes.push_back(describe_ranks(ranks) + " had " + text);
    }
    if (has_own_failure_) return;
    if (has_truncation_) {
      notes.insert(notes.begin(),
                   "a message was longer than its receiver expected, so look first for ranks that "
                   "disagree on a size");
    }
    for (const LoggedError* error : unmarked_errors()) {
      if (classify(*error) != ErrorKind::kOwn) continue;
      notes.push_back("a traceback without a rank ends in " + describe_logged_error(*error));
      break;
    }
    std::set<std::string_view> warnings;
    const auto add_warning = [&](const Writer* writer, const std::string& who) {
      const std::string_view text = writer->first_warning;
      if (!text.empty() && warnings.size() < kMostOfAKind &&
          warnings.insert(text.substr(0, text.find_first_of("0123456789"))).second) {
        notes.push_back(fmt::format("NCCL warned on {}: {}", who, text));
      }
    };
    for (const auto& [number, rank] : logged_.ranks) {
      for (const Writer* writer : rank.writers) add_warning(writer, describe_ranks({number}));
    }
    for (const Writer* writer : logged_.other_writers) {
      add_warning(writer, fmt::format("{} (pid {})", writer->host, writer->pid));
    }
    const auto first = std::ranges::find_if(logged_.other_exits, [](const Exit* exit) {
      return exit->task >= 0 && has_crashed(*exit);
    });
    if (first != logged_.other_exits.end()) {
      notes.push_back(fmt::format("task {} on {} {}", (*first)->task, (*first)->host,
                                  (*first)->out_of_memory
                                      ? "ran out of host memory"
                                      : describe_wait_status((*first)->wait_status)));
    }
  }

  static constexpr const char* kSilent = "it is only known to have logged no timeout";

  const LoggedJob& logged_;
  JobData& job_;
  std::set<int> timed_out_;
  Nanoseconds first_timeout_ = kNever;
  bool has_own_failure_ = false;
  bool has_truncation_ = false;
  const LoggedError* barrier_ = nullptr;
  // Ranks, by the error in which they report another's failure.
  std::map<std::string, std::vector<int>> consequences_;
};

}  // namespace

void add_logs(const LoggedJob& logged, JobData& job) { FailureFinder(logged, job).run(); }

}  // namespace ringside::importer
