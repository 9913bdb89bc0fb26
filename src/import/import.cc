#include "import/import.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <csignal>
#include <variant>

#include "base/parallel.h"
#include "base/sorting.h"
#include "base/text.h"
#include "import/assemble.h"
#include "import/flight_recorder.h"
#include "import/log/ranks.h"
#include "import/log/reader.h"
#include "import/profiler_trace.h"
#include "import/scan.h"
#include "import/stack_calls.h"

namespace ringside::importer {
namespace {

// One file's content. A log may have a problem too, after the part that was read.
struct Reading {
  std::variant<std::monostate, Dump, Trace, Log> content;
  std::string problem;
};

bool begins_json(std::string_view head) {
  if (head.starts_with("\xef\xbb\xbf")) head.remove_prefix(3);
  head = trim(head);
  if (head.starts_with('[')) head = trim(head.substr(1));
  return head.starts_with('{') && trim(head.substr(1)).starts_with('"');
}

void read_content(const Path& path, RankLists& lists, Reading& reading) {
  Input input(path);
  const std::string_view head = input.head();
  const auto has_key = [&,
                        is_json = begins_json(head)](std::initializer_list<std::string_view> keys) {
    return is_json && has_any(head, keys);
  };
  if (head.starts_with('\x80')) {
    // A checkpoint can be a pickle too, and far too large to read just to find that out.
    if (!has_any(head, {"entries", "pg_config"})) {
      throw std::runtime_error("it is a pickle, but no Flight Recorder dump");
    }
    reading.content = read_dump(input, read_pickle(input).root(), lists);
  } else if (has_key({"\"traceEvents\"", "\"distributedInfo\""})) {
    reading.content = read_trace(input);
  } else if (has_key({"\"entries\"", "\"pg_config\""})) {
    reading.content = read_dump(input, read_json(input).root(), lists);
  } else if (has_key({"\"communicators_count\""})) {
    RasReport report = read_ras_json(input);
    reading.content.emplace<Log>().ras = std::move(report);
  } else if (has_key({"\"os_thread_id\""})) {
    SpiedProcess process = read_py_spy_json(read_json(input).root(), rank_in_name(path));
    reading.content.emplace<Log>().spied.push_back(std::move(process));
  } else if (head.find('\0') != head.npos && !has_known_lines(head)) {
    throw std::runtime_error("it is neither a dump nor text");
  } else {
    read_log(input, reading.content.emplace<Log>());
  }
}

class Sources {
 public:
  explicit Sources(const std::vector<Path>& files) {
    std::vector<Reading> readings(files.size());
    RankLists lists;
    for_each_in_parallel(files.size(), [&](std::size_t index) {
      try {
        read_content(files[index], lists, readings[index]);
      } catch (const std::runtime_error& error) {
        readings[index].problem = error.what();
      }
    });
    for (std::size_t index = 0; index < files.size(); ++index) {
      take(files[index], std::move(readings[index]));
    }
  }

  // "3 Flight Recorder dumps, 1 log"; "" if nothing was of use.
  std::string describe() const {
    std::vector<std::string> parts;
    const auto add = [&](std::size_t count, std::string_view noun) {
      if (count > 0) parts.push_back(counted(count, noun));
    };
    add(dumps.size(), "Flight Recorder dump");
    add(traces.size(), "profiler trace");
    add(std::ranges::count_if(logs,
                              [](const Log& log) {
                                return !log.writers.empty() || !log.exits.empty() ||
                                       !log.events.empty();
                              }),
        "log");
    add(reports.size(), "RAS report");
    add(spied.size(), "py-spy dump");
    return fmt::format("{}", fmt::join(parts, ", "));
  }

  std::vector<std::string> list_problems() const {
    constexpr std::size_t kMostNamed = 8;
    std::vector<std::string> notes(problems_.begin(),
                                   problems_.begin() + std::min(problems_.size(), kMostNamed));
    if (problems_.size() > kMostNamed) {
      notes.push_back(fmt::format("{} more files were not read", problems_.size() - kMostNamed));
    }
    if (!unknown_.empty()) {
      notes.push_back(fmt::format(
          "nothing in {}{} is known to Ringside", unknown_[0].string(),
          unknown_.size() > 1 ? " and " + counted(unknown_.size() - 1, "other file") : ""));
    }
    return notes;
  }

  std::vector<Dump> dumps;
  std::vector<Trace> traces;
  std::vector<Log> logs;
  std::vector<RasReport> reports;
  std::vector<SpiedProcess> spied;

 private:
  void take(const Path& path, Reading reading) {
    Log* log = std::get_if<Log>(&reading.content);
    if (!reading.problem.empty()) {
      problems_.push_back(fmt::format(
          "{} was {}: {}", path.string(),
          log != nullptr && !log->is_empty() ? "read only in part" : "not read", reading.problem));
    } else if (std::error_code unread;
               log != nullptr && log->is_empty() && std::filesystem::file_size(path, unread) > 0) {
      unknown_.push_back(path);
    }
    if (Dump* dump = std::get_if<Dump>(&reading.content)) dumps.push_back(std::move(*dump));
    if (Trace* trace = std::get_if<Trace>(&reading.content)) traces.push_back(std::move(*trace));
    if (log == nullptr) return;
    if (log->ras) reports.push_back(std::move(*log->ras));
    std::ranges::move(log->spied, std::back_inserter(spied));
    logs.push_back(std::move(*log));
  }

  std::vector<std::string> problems_;
  std::vector<Path> unknown_;
};

std::string setting_for_next_time(const Sources& sources, const JobData& job) {
  std::set<int> dumped;
  for (const Dump& dump : sources.dumps) dumped.insert(dump.rank);
  const auto is_of_gpu = [](const Dump& dump) { return dump.library->uses_gpus; };
  const auto has_watchdog = [](const Log& log) {
    return std::ranges::any_of(log.writers,
                               [](const auto& each) { return !each.second.calls.empty(); });
  };
  if (dumped.empty() && std::ranges::any_of(sources.logs, has_watchdog)) {
    return "set TORCH_NCCL_DUMP_ON_TIMEOUT=1, so that each rank leaves a Flight Recorder dump";
  }
  if (std::ssize(dumped) >= job.world_size && std::ranges::any_of(sources.dumps, is_of_gpu) &&
      std::ranges::none_of(sources.dumps, &Dump::sees_starts)) {
    return "set TORCH_NCCL_ENABLE_TIMING=1, so that the dumps show whose GPU never starts the call";
  }
  return "";
}

bool has_stall_or_failure(const JobData& job) {
  return std::ranges::any_of(job.ranks, [](const auto& each) {
    return each.second.process.reports_stall || each.second.process.end_cause != EndCause::kUnknown;
  });
}

// A later look at a rank replaces an earlier one.
void add_seen(std::vector<Process> seen, JobData& job) {
  std::ranges::sort(seen, {}, &Process::observed);
  std::map<std::string, std::vector<int>> unread;
  for (Process& process : seen) {
    const int rank = process.launcher_rank().value_or(-1);
    if (!is_rank(rank)) continue;
    job.note_size(process.launcher_size().value_or(0));
    job.written = std::max(job.written, process.observed);
    if (process.frames.empty()) unread[process.snapshot.problem].push_back(rank);
    job.ranks[rank].bus_id = process.snapshot.gpu;
    Process& known = job.ranks[rank].process;
    process.is_watched = process.is_bystander = false;
    process.sees_waits = known.sees_waits;
    process.reports_stall = known.reports_stall;
    process.sites = std::move(known.sites);
    known = std::move(process);
  }
  for (auto& [problem, ranks] : unread) {
    sort_unique(ranks);
    const bool is_forbidden = has_any(problem, {"Permission denied", "not permitted"});
    job.notes.push_back(
        is_forbidden
            ? fmt::format("the stacks of {} may not be read, which would show who waits for "
                          "whom; run this as root, set kernel.yama.ptrace_scope to 0, or "
                          "give the container CAP_SYS_PTRACE",
                          describe_ranks(ranks))
            : fmt::format("{}: {}", describe_ranks(ranks), problem));
  }
}

void note_idle_gpus(JobData& job) {
  constexpr int kMostlyBusy = 90;
  std::vector<int> idle;
  std::vector<int> busy;
  for (const auto& [number, rank] : job.ranks) {
    if (rank.process.snapshot.gpu_busy == 0) idle.push_back(number);
    if (rank.process.snapshot.gpu_busy >= kMostlyBusy) busy.push_back(number);
  }
  if (idle.empty() || busy.empty() || job.is_moving) return;
  job.notes.push_back(
      fmt::format("the GPU is idle on {}, and busy on {}; waiting in a collective keeps a GPU busy",
                  describe_ranks(idle), describe_ranks(busy)));
}

std::string doubt_about(const JobData& job, bool has_calls_listed) {
  for (const auto& [number, rank] : job.ranks) {
    if (rank.process.wait_status > 0 && rank.process.wait_status != SIGTERM) {
      return fmt::format("rank {} {}, and nothing says why", number,
                         describe_wait_status(rank.process.wait_status));
    }
  }
  if (!job.doubt.empty()) return job.doubt;
  const bool has_stacks = std::ranges::any_of(job.ranks, [](const auto& each) {
    return each.second.process.snapshot.first_taken != 0 && !each.second.process.frames.empty();
  });
  return has_calls_listed || has_stacks || job.is_moving
             ? ""
             : "nothing in its data shows a rank that waits or that failed first";
}

}  // namespace

Imported import_job(const std::vector<Path>& files, std::vector<Process> seen) {
  Sources sources(files);
  Imported result;
  result.notes = sources.list_problems();
  const std::string read = sources.describe();
  if (read.empty() && seen.empty()) {
    throw std::runtime_error(result.notes.empty() ? files.at(0).string() + " is empty"
                                                  : result.notes[0]);
  }

  JobData job;
  const LoggedJob logged = identify_writers(sources.logs);
  for (const Dump& dump : sources.dumps) job.note_size(dump.world_size);
  result.setting = setting_for_next_time(sources, job);
  const bool has_dumps = !sources.dumps.empty();
  add_dumps(std::move(sources.dumps), job);
  add_logs(logged, job);
  add_seen(std::move(seen), job);
  add_spied_processes(std::move(sources.spied), job);
  add_ras_reports(sources.reports, members_in(logged), job);
  add_library_calls(logged, job);
  add_calls_from_stacks(job);
  note_idle_gpus(job);
  // Traces are of a time when the job still ran, so they count only if nothing shows a failure.
  result.is_profile = !sources.traces.empty() && !has_stall_or_failure(job);
  if (result.is_profile) add_traces(std::move(sources.traces), job);
  result.doubt = doubt_about(job, has_dumps || result.is_profile);
  result.hint = job.hint;
  result.jobs = build_jobs(assemble(job));

  std::set<std::string> events;
  for (const Log& log : sources.logs) events.insert(log.events.begin(), log.events.end());
  result.notes.insert(result.notes.begin(), events.begin(), events.end());
  result.notes.insert(result.notes.begin(), job.notes.begin(), job.notes.end());
  if (!read.empty()) result.notes.push_back("read " + read);
  return result;
}

}  // namespace ringside::importer
