// What is kept of a log. Its size does not grow with the number of lines.
#pragma once

#include <deque>
#include <set>

#include "import/py_spy.h"
#include "import/ras.h"

namespace ringside::importer {

// What a launcher has put before a line, or the name of the file says.
struct Label {
  // The same for all lines of one process, though several processes may share it.
  std::string text;
  // The task of srun or the rank of mpirun.
  int task = -1;
  int local_rank = -1;
  std::int32_t pid = 0;
};

// A Python traceback, or the error that ended a watchdog.
struct LoggedError {
  std::string type;
  // With its first few further lines.
  std::string message;
  // Innermost first.
  std::vector<StackFrame> frames{};
  // Otherwise the program may have caught and printed it.
  bool is_fatal = false;
  // The rank's launcher had begun to end the job.
  bool follows_teardown = false;
  // The rank that it was passed on from, as by a distributed checkpoint; or -1.
  int origin = -1;
  // The texts of the exceptions that were raised while it was handled.
  std::string sequel{};
};

// A call that PyTorch's watchdog has given up on.
struct FailedCall {
  // "" until a later line names it.
  std::string group;
  std::string group_name{};
  bool is_world = false;
  // Otherwise `group` only counts the process's own groups.
  bool is_named_alike = false;
  int number = -1;
  std::uint64_t sequence = 0;
  std::string operation{};
  std::uint64_t input = 0;
  std::uint64_t output = 0;
  // 0 if it failed with an error.
  Nanoseconds waited = 0;
  // By the log's clock, or 0.
  Nanoseconds time = 0;
  std::vector<StackFrame> frames{};
};

struct LoggedCommunicator {
  // 0 where the library prints none, as for a split.
  std::uint64_t id = 0;
  int number = 0;
  int size = 0;
  std::string creator{};
  bool is_created = false;
  // With NCCL_DEBUG_SUBSYS=COLL: how many collectives it has had, and the latest.
  std::uint64_t collectives = 0;
  std::deque<Signature> latest{};
};

// A line of RCCL's proxy trace.
struct LoggedTransfer : Transfer {
  std::uint64_t communicator = 0;
  int number = 0;
};

// The lines of one process, as far as one of their marks tells it from the others.
struct Writer {
  Label label;
  // From "[rank3]:".
  int rank = -1;
  // From "[Rank 3]", which may be its number in another group.
  int number = -1;
  std::string host;
  std::int32_t pid = 0;

  std::vector<FailedCall> calls;
  // The last call that it had enqueued on the default group, and the last that had completed.
  std::optional<std::pair<std::int64_t, std::int64_t>> progress;
  bool has_timed_out = false;
  // Two processes have written under its number.
  bool is_ambiguous = false;
  std::optional<LoggedError> traceback;
  std::optional<LoggedError> watchdog_error;
  // Of tracebacks without a rank, the earlier ones.
  std::vector<LoggedError> other_tracebacks;

  std::string release;
  std::string environment;
  LoggedNetwork network;
  // By their address.
  std::map<std::string, LoggedCommunicator, std::less<>> communicators;
  std::uint64_t first_communicator = 0;
  std::string first_warning;
  std::vector<LoggedTransfer> transfers;
};

// A launcher's word on how a process ended.
struct Exit {
  int rank = -1;
  int local_rank = -1;
  int task = -1;
  std::string host{};
  std::int32_t pid = 0;
  std::int32_t wait_status = kUnknownStatus;
  bool out_of_memory = false;
  // The launcher had begun to end it.
  bool was_told = false;
  // When it was told, by the log's clock; or 0.
  Nanoseconds time = 0;
  // Of the launcher's lines.
  std::string label{};
};

struct Log {
  bool is_empty() const {
    return writers.empty() && exits.empty() && events.empty() && !ras && spied.empty();
  }

  Path path;
  std::map<std::string, Writer, std::less<>> writers;
  std::vector<Exit> exits;
  // The labels of the lines of launchers that start several ranks.
  std::set<std::string> launchers;
  // What befell the whole job, as sentences.
  std::set<std::string> events;
  // A line outside any traceback reports a timeout or a lost peer, as when the job catches those.
  bool has_caught_error = false;
  // Lines may have been left out, so a rank's silence shows nothing.
  bool is_filtered = false;
  // The last one.
  std::optional<RasReport> ras;
  std::vector<SpiedProcess> spied;
};

}  // namespace ringside::importer
