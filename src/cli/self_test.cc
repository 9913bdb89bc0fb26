// `ringside doctor --self-test`. What it prints is for a public bug report, so it takes from a job
// only the lines that our own program writes, and from a verdict only the kind and ranks.
#include <fmt/format.h>
#include <fmt/ranges.h>
#include <gnu/libc-version.h>
#include <sys/utsname.h>
#include <nlohmann/json.hpp>

#include <csignal>
#include <map>
#include <set>

#include "base/machine.h"
#include "base/rocm.h"
#include "base/subprocess.h"
#include "base/text.h"
#include "cli/commands.h"
#include "launch/job_environment.h"
#include "self_test/protocol.h"

namespace ringside {
namespace {

struct Trial {
  const char* job;
  const char* subject;
  // Of the first finding; empty for a healthy job.
  std::string_view kind;
};

constexpr std::array kTrials = {Trial{"healthy", "a healthy job with a graph", ""},
                                Trial{"absent", "a skipped collective", "absent"},
                                Trial{"graph", "a skipped graph replay", "absent"},
                                Trial{"mismatch", "a wrong count", "mismatch"},
                                Trial{"unmatched-p2p", "a receive without a send", "unmatched-p2p"},
                                Trial{"gpu-blocked", "a blocked GPU", "gpu-blocked"},
                                Trial{"dead", "a killed rank", "dead"},
                                Trial{"init", "a rank that never joins", "init"}};

struct TestMachine {
  std::string library;
  int gpus = 0;
  std::string gpu_name;
  std::string versions;

  int ranks() const { return std::clamp(gpus, 2, 4); }
};

struct Outcome {
  bool has_passed = false;
  std::string detail;
};

std::vector<std::string> lines_after(std::string_view prefix, std::string_view output) {
  std::vector<std::string> lines;
  for (const std::string_view line : split(output, '\n')) {
    if (line.starts_with(prefix)) lines.push_back(printable(line.substr(prefix.size())));
  }
  return lines;
}

volatile std::sig_atomic_t is_interrupted = 0;

CommandResult run_program(const std::vector<std::string>& arguments, Nanoseconds timeout) {
  const std::optional<CommandResult> result =
      run_command({.arguments = arguments, .timeout = timeout, .shares_process_group = true});
  if (is_interrupted != 0) throw std::runtime_error("the self-test was interrupted");
  if (!result) throw_errno("cannot start " + arguments[0]);
  return *result;
}

// PyTorch's and JAX's wheels bring the library, in a place that the loader does not search.
std::vector<std::string> libraries_of_python() {
  constexpr const char* kSearch = R"(
import sys
sys.path = list(filter(None, sys.path))
import glob
for folder in sys.path:
    for name in sys.argv[1:]:
        for path in glob.glob(glob.escape(folder) + name):
            print(path)
)";
  const std::optional<CommandResult> found =
      run_command({.arguments = {"python3", "-c", kSearch, "/nvidia/nccl/lib/libnccl.so.2",
                                 "/torch/lib/librccl.so", "/_rocm_sdk_libraries*/lib/librccl.so.1"},
                   .timeout = 30 * kSecond});
  if (!found) return {};
  const std::vector<std::string_view> paths = split(found->output, '\n');
  return {paths.begin(), paths.end()};
}

TestMachine find_test_machine() {
  std::vector<std::string> libraries = {"libnccl.so.2", "librccl.so.1",
                                        rocm_library_folder() + "/librccl.so.1"};
  std::ranges::copy(libraries_of_python(), std::back_inserter(libraries));
  std::set<std::string> problems;
  for (const std::string& library : libraries) {
    const std::string output =
        run_program({find_library(self_test::kProgramName), library, "describe"}, 120 * kSecond)
            .output;
    if (const auto lines = lines_after(self_test::kResultPrefix, output); lines.size() == 3) {
      return {library, parse_integer<int>(lines[0]).value_or(1), lines[1], lines[2]};
    }
    const std::vector<std::string> errors = lines_after(self_test::kErrorPrefix, output);
    problems.insert(errors.empty() ? Path(library).filename().string() + " crashed or hung"
                                   : errors[0]);
  }
  throw std::runtime_error(
      fmt::format("the self-test needs a GPU, and NCCL or RCCL on the library path or in python3's "
                  "packages: {}",
                  fmt::join(problems, "; ")));
}

// The user's settings could send alerts about the planted faults. And under a `ringside run` or a
// cluster's prolog, the bare jobs would be recorded too.
void remove_ringside_from_environment() {
  std::vector<std::string> entries;
  for (char** entry = environ; *entry != nullptr; ++entry) entries.emplace_back(*entry);
  const auto is_ours = [](std::string_view text) {
    return text.find("/libringside-") != std::string_view::npos;
  };
  for (const std::string& entry : entries) {
    const std::string name = entry.substr(0, entry.find('='));
    if (!name.starts_with("RINGSIDE_") && !is_ours(entry)) continue;
    unsetenv(name.c_str());
    if (name != "LD_PRELOAD") continue;
    std::string list = entry.substr(name.size() + 1);
    std::ranges::replace(list, ' ', ':');
    std::vector<std::string_view> libraries = split(list, ':');
    std::erase_if(libraries, is_ours);
    setenv("LD_PRELOAD", fmt::format("{}", fmt::join(libraries, ":")).c_str(), 1);
  }
}

std::string describe_finding(std::string_view kind, const std::vector<int>& culprits) {
  if (kind.empty()) return "no finding";
  if (culprits.empty()) return std::string(kind);
  return fmt::format("{}, rank{} {}", kind, culprits.size() > 1 ? "s" : "",
                     fmt::join(culprits, ", "));
}

class SelfTest {
 public:
  SelfTest(const TestMachine& machine, double stall_seconds)
      : machine_(machine), stall_seconds_(stall_seconds) {
    create_private_directory(folder_);
    if (!write_private_file(folder_ / "settings", "")) {
      throw_errno("cannot write in " + folder_.string());
    }
  }

  ~SelfTest() {
    if (!keeps_folder_) remove_tree(folder_);
  }
  SelfTest(const SelfTest&) = delete;
  SelfTest& operator=(const SelfTest&) = delete;

  const Path& keep_folder() {
    keeps_folder_ = true;
    return folder_;
  }

  Outcome try_out(const Trial& trial) const {
    const CommandResult job = run_job(trial.job, trial.job, true);
    const std::string expected = describe_finding(trial.kind, culprits_of(trial));
    std::string got = verdict_on(folder_ / trial.job);
    const std::string problem = problem_of(job, trial.kind.empty());
    // A rank may get an error because of the fault. None may be left standing.
    const bool is_harmed = !problem.empty() && (trial.kind.empty() || has_overrun(job));
    if (got == expected && !is_harmed) return {true, got};
    return {false, fmt::format("expected {}, got {}{}{}", expected, got,
                               problem.empty() ? "" : "; ", problem)};
  }

  // By the message's bytes: the sorted times of a call without Ringside, and with it. Runs
  // alternate.
  using Times = std::map<std::uint64_t, std::array<std::vector<double>, 2>>;
  Times measure_microseconds(std::string& problem) const {
    constexpr int kRounds = 3;
    Times times;
    for (int run = 0; run < 2 * kRounds; ++run) {
      const CommandResult job = run_job("time", fmt::format("time-{}", run), run % 2 == 1);
      if (problem = problem_of(job, true); !problem.empty()) return {};
      for (const std::string& line : lines_after(self_test::kResultPrefix, job.output)) {
        times[std::stoull(line)][run % 2].push_back(std::stod(line.substr(line.find(' '))) / 1000);
      }
    }
    for (auto& [bytes, sides] : times) std::ranges::for_each(sides, std::ranges::sort);
    return times;
  }

 private:
  CommandResult run_job(const char* job, const std::string& name, bool is_recorded) const {
    std::vector<std::string> command;
    if (is_recorded) {
      command = {own_program_,
                 "run",
                 "-o",
                 folder_ / name,
                 "--config",
                 folder_ / "settings",
                 "--stall-after",
                 std::to_string(stall_seconds_),
                 "--on-stall",
                 "kill",
                 "--"};
    }
    command.insert(command.end(), {find_library(self_test::kProgramName), machine_.library, job,
                                   std::to_string(machine_.ranks()), std::to_string(machine_.gpus),
                                   std::to_string(job_seconds())});
    CommandResult result = run_program(command, 2 * kSecond * job_seconds());
    write_private_file(folder_ / (name + ".log"), result.output + result.errors);
    return result;
  }

  int job_seconds() const { return 60 + static_cast<int>(10 * stall_seconds_); }

  std::vector<int> culprits_of(const Trial& trial) const {
    // Two ranks that disagree have no minority.
    if (trial.kind == "mismatch" && machine_.ranks() == 2) return {0, 1};
    return {machine_.ranks() - 1};
  }

  std::string verdict_on(const Path& recording) const {
    const CommandResult why = run_program({own_program_, "why", "--json", recording}, 60 * kSecond);
    if (!WIFEXITED(why.wait_status) || WEXITSTATUS(why.wait_status) == kExitError) {
      return "no verdict";
    }
    const nlohmann::json findings = nlohmann::json::parse(why.output).at("findings");
    if (findings.empty()) return describe_finding("", {});
    return describe_finding(findings[0].at("kind").get<std::string>(), findings[0].at("culprits"));
  }

  static bool has_overrun(const CommandResult& job) {
    return job.timed_out || job.output.find(self_test::kOverrun) != std::string::npos;
  }

  static std::string problem_of(const CommandResult& job, bool must_succeed) {
    if (has_overrun(job)) return "the job did not end";
    const std::vector<std::string> errors = lines_after(self_test::kErrorPrefix, job.output);
    if (!errors.empty()) return errors.front();
    return must_succeed && job.wait_status != 0 ? "the job failed" : "";
  }

  const TestMachine& machine_;
  const double stall_seconds_;
  bool keeps_folder_ = false;
  const Path own_program_ = read_link("/proc/self/exe");
  const Path folder_ = std::filesystem::temp_directory_path() /
                       fmt::format("ringside-self-test-{:016x}", random_id());
};

std::string describe_system() {
  utsname system{};
  uname(&system);
  // What follows the kernel's version can name the site that built it.
  const std::string_view release(system.release, std::strspn(system.release, "0123456789."));
  return fmt::format("Linux {} on {}, glibc {}", release, system.machine, gnu_get_libc_version());
}

}  // namespace

int test_on_gpus(bool as_json) {
  const double stall_seconds = parse_number(variable("RINGSIDE_STALL_AFTER")).value_or(5);
  remove_ringside_from_environment();
  for (const int number : {SIGINT, SIGTERM}) std::signal(number, [](int) { is_interrupted = 1; });
  const TestMachine machine = find_test_machine();
  SelfTest test(machine, std::clamp(stall_seconds, 1.0, 3600.0));
  const auto print = [&](std::string_view mark, std::string_view subject, std::string_view detail) {
    if (!as_json) write_stdout(fmt::format("{:<6}{:<28}{}\n", mark, subject, detail));
  };
  nlohmann::ordered_json json = {
      {"ringside", RINGSIDE_VERSION},
      {"system", describe_system()},
      {"GPUs", fmt::format("{} x {}", machine.gpus, machine.gpu_name)},
      {"libraries", machine.versions},
      {"ranks", fmt::format("{}, {}", machine.ranks(),
                            machine.gpus > 1 ? "each on its own GPU"
                                             : "sharing the GPU, over loopback sockets")}};
  for (const auto& [subject, detail] : json.items()) print("", subject, detail.get<std::string>());

  bool has_passed = true;
  const auto add = [&](const char* subject, const Outcome& outcome) {
    print(outcome.has_passed ? "pass" : "FAIL", subject, outcome.detail);
    json["checks"].push_back(
        {{"subject", subject}, {"passed", outcome.has_passed}, {"detail", outcome.detail}});
    has_passed = has_passed && outcome.has_passed;
  };
  for (const Trial& trial : kTrials) add(trial.subject, test.try_out(trial));

  std::string problem;
  for (const auto& [bytes, times] : test.measure_microseconds(problem)) {
    const auto& [bare, recorded] = times;
    print("cost", "AllReduce of " + describe_bytes(bytes),
          fmt::format("{:.1f} us bare, {:.1f} us recorded: {:+.1f}%", fmt::join(bare, ", "),
                      fmt::join(recorded, ", "), 100 * (recorded.at(1) / bare.at(1) - 1)));
    json["costs"].push_back(
        {{"bytes", bytes}, {"bare_microseconds", bare}, {"recorded_microseconds", recorded}});
  }
  if (!problem.empty()) add("the timed jobs", {false, problem});

  if (as_json) write_stdout(json.dump(2) + "\n");
  if (!has_passed) {
    tell_user(fmt::format("the recordings and logs, which do name this host, are in {}",
                          test.keep_folder().string()));
  }
  return has_passed ? 0 : 1;
}

}  // namespace ringside
