// The command line.
#include <CLI/CLI.hpp>

#include <cstring>

#include "agent/stalls/stacks.h"
#include "base/environment.h"
#include "base/text.h"
#include "cli/commands.h"
#include "cli/settings.h"
#include "cli/shell_help.h"
#include "launch/job_environment.h"
#include "report/top.h"
#include "topology/cost/model.h"
#include "topology/input/catalogue.h"

namespace ringside {
namespace {

void declare_run(CLI::App& app, RunOptions& options) {
  CLI::App* run = app.add_subcommand("run", "Record a job, and say why if it hangs");
  declare_settings(*run, options);
  run->footer(
      "The job follows the options:\n  ringside run [OPTIONS] -- COMMAND [ARGUMENTS...]\n\n"
      "Each option is also a variable, such as RINGSIDE_STALL_AFTER=30, and a line of the "
      "settings\n"
      "file, such as stall-after = 30. A flag wins over a variable, and that over the file.");
}

// The index after `run`'s own options. The job's words bypass CLI11, which would split "[x,y]".
std::size_t end_of_options(const CLI::App& run, std::span<char*> words) {
  std::size_t index = 2;
  for (; index < words.size() && words[index][0] == '-' && words[index] != std::string_view("--");
       ++index) {
    const CLI::Option* option = run.get_option_no_throw(words[index]);
    if (option != nullptr && option->get_items_expected() > 0) ++index;
  }
  return std::min(index, words.size());
}

// CLI11 takes the next word as an option's value, whatever it is.
CLI::Validator not_an_option() {
  return {[](const std::string& value) {
            return value.starts_with("--") ? "it needs a file's name before " + value : "";
          },
          ""};
}

CLI::Option* add_number(CLI::App& command, const char* flag, int& value, int least, int most,
                        const char* help) {
  return command.add_option(flag, value, help)
      ->type_name("N")
      ->check(CLI::Range(least, most).description(""));
}

CLI::Option* add_seconds(CLI::App& command, const char* flag, double& value, double least,
                         const char* help) {
  return command.add_option(flag, value, help)->type_name("SECONDS")->check(seconds_from(least));
}

void declare_attempt(CLI::App& command, int& attempt) {
  add_number(command, "--attempt", attempt, 1, 1'000'000,
             "Which attempt, from 1 (default: the latest with a finding, or else the latest)");
}

void declare_recording(CLI::App& command, std::string& recording, int& attempt) {
  command.add_option("recording", recording, "The recording's directory")
      ->type_name("DIR")
      ->required();
  declare_attempt(command, attempt);
}

CLI::Option* declare_pid(CLI::App& command, int& pid, const char* help) {
  constexpr int kLargestPid = 1 << 22;
  return add_number(command, "--pid", pid, 1, kLargestPid, help)->type_name("PID");
}

void declare_snapshot(CLI::App& app, SnapshotOptions& options) {
  CLI::App* snapshot = app.add_subcommand(
      "snapshot", "Add a look at this node's ranks to a recording, for a job that is hung now");
  snapshot->add_option("-o,--output", options.recording, "The recording's directory")
      ->type_name("DIR")
      ->required();
  declare_pid(*snapshot, options.pid,
              "Only this process and its descendants (default: all of this user's)");
}

void declare_attach(CLI::App& app, AttachOptions& options) {
  CLI::App* attach = app.add_subcommand(
      "attach", "Sample a running process and its descendants, without disturbing them");
  declare_pid(*attach, options.pid, "The process")->required();
  attach
      ->add_option("-o,--output", options.recording,
                   "The recording's directory (default: ringside-PID)")
      ->type_name("DIR")
      ->check(not_an_option());
  add_seconds(*attach, "--duration", options.duration_seconds, 0.01,
              "For how long (default: until Ctrl-C, or until they have ended)");
  attach
      ->add_option("--sample-rate", options.sample_rate,
                   "Samples per second of a thread's CPU time")
      ->type_name("HZ")
      ->check(CLI::Range(1.0, 10'000.0).description(""))
      ->capture_default_str();
}

void declare_why(CLI::App& app, WhyOptions& options) {
  CLI::App* why = app.add_subcommand("why", "Say why a running or ended job is hung");
  CLI::Option* paths =
      why->add_option("path", options.paths,
                      "A recording; or a job's dumps, logs and traces, or folders of them")
          ->type_name("PATH");
  declare_pid(*why, options.pid, "Look at this running process and its descendants instead")
      ->excludes(paths);
  declare_attempt(*why, options.attempt);
  why->callback([&options] {
    if (options.paths.empty() && options.pid == 0) throw CLI::RequiredError("a PATH or --pid");
  });
  why->add_flag("--json", options.json, "Print JSON");
  why->add_flag("--all", options.all, "Also list every rank and process");
  why->footer(
      "Exits 0 with no finding, 1 with findings, and 2 on an error or if the recording lacks too "
      "much to tell.");
}

void declare_top(CLI::App& app, TopOptions& options) {
  CLI::App* top = app.add_subcommand("top", "Watch a job's ranks, their calls, rates and lateness");
  declare_recording(*top, options.recording, options.attempt);
  top->get_option("--attempt")->description("Which attempt, from 1 (default: the latest)");
  top->add_flag("--once", options.once, "Print one plain table, as without a terminal");
  add_seconds(*top, "--interval", options.interval_seconds, 0.05, "The least time between readings")
      ->capture_default_str();
  top->add_option("--sort", options.sort, "The order of the ranks")
      ->transform(one_of({kRankOrderNames.begin(), kRankOrderNames.end()}))
      ->capture_default_str();
  top->footer("Keys: q quits, s sorts, and the arrows, PgUp, PgDn, Home and End scroll.");
}

void declare_selection(CLI::App& command, SelectionOptions& options, std::string& by) {
  declare_recording(command, options.recording, options.attempt);
  command.add_option("--agent", options.agent, "Read only this folder of the recording")
      ->type_name("NAME");
  command
      .add_option("--ranks", options.ranks, "Only these ranks and their children, such as 0,4-7")
      ->type_name("LIST");
  add_seconds(command, "--from", options.from_seconds, 0,
              "Begin this long after the recording's start");
  add_seconds(command, "--to", options.to_seconds, 0, "End this long after the recording's start");
  command.add_option("--by", by, "Keep each one's call tree or folded stacks apart")
      ->transform(one_of({"process", "thread"}));
}

void declare_report(CLI::App& app, ReportOptions& options) {
  CLI::App* report = app.add_subcommand("report", "Say where a job's time went");
  declare_selection(*report, options.selection, options.by);
  report->add_flag("--json", options.json, "Print JSON, with everything");
  report->add_option("--html", options.html, "Write one page with figures, which works offline")
      ->type_name("FILE")
      ->check(not_an_option());
  report->add_option("--baseline", options.baseline, "Say what changed since this recording")
      ->type_name("OTHER");
  report->add_flag("--all", options.all, "Leave out nothing, however little time it has");
}

void declare_export(CLI::App& app, ExportOptions& options) {
  CLI::App* command = app.add_subcommand("export", "Write a recording for other tools");
  declare_selection(*command, options.selection, options.by);
  command
      ->add_option("--format", options.format,
                   "A timeline for ui.perfetto.dev, stacks for a flame graph, a database, AMD's "
                   "database, call trees for Hatchet, causal experiments for Coz's viewer, or the "
                   "lines of RCCL's proxy trace")
      ->transform(one_of({"perfetto", "folded", "sqlite", "rocpd", "hatchet", "coz", "proxytrace"}))
      ->required();
  command->add_option("-o,--output", options.output, "Where to write (default: standard output)")
      ->type_name("FILE")
      ->check(not_an_option());
}

void declare_functions(CLI::App& app, FunctionsOptions& options) {
  CLI::App* command = app.add_subcommand(
      "functions", "List the functions that `run` would trace in a file, and those it cannot");
  command->add_option("file", options.file, "A program or library")->type_name("FILE")->required();
  declare_function_choice(*command, options.choice);
  command->add_flag("--json", options.json, "Print JSON");
}

void declare_topo_job(CLI::App& topo, TopoOptions& options) {
  CLI::Option* files =
      topo.add_option(
              "files", options.files,
              "NCCL_TOPO_DUMP_FILE dumps, one for each node; the last stands for any further "
              "nodes. Or a recording (default: this machine)")
          ->type_name("FILE");
  // The catalogue takes other spellings too, so these only serve completion.
  std::vector<std::string> machines;
  for (const auto& machine : topology::catalogue()) machines.emplace_back(machine.name);
  topo.add_option("--machine", options.machine, "A machine of the catalogue")
      ->type_name("NAME")
      ->check(one_of(machines).description("").active(false))
      ->excludes(files);
  topo.add_flag("--list-machines", options.list_machines, "List the catalogue");
  add_number(topo, "-n,--nodes", options.nodes, 1, topology::kMostHosts,
             "How many nodes the job has");
  topo.add_option("--as", options.library,
                  "The library (default: nccl-2.28 or rccl-2.28, by the GPUs)")
      ->transform(one_of(topology::library_flags()));
  topo.add_flag("--no-p2p", options.no_p2p,
                "The driver gives GPUs no peer access, as with GeForce");
  topo.add_flag("--mnnvl", options.mnnvl, "The nodes are one NVLink domain");
  add_number(topo, "--domain-nodes", options.domain_nodes, 1, topology::kMostDevices,
             "Each N nodes are one NVLink domain");
  topo.add_option("--type", options.data_type, "The data type (default: float32)")
      ->transform(one_of(topology::data_type_names()).description(""))
      ->type_name("TYPE");
  topo.add_option("--size", options.sizes,
                  "Predict this size, such as 25M, in place of all powers of two")
      ->transform(CLI::AsSizeValue(false).description(""))
      ->check(CLI::Range(std::uint64_t{1}, std::uint64_t{1} << 50).description(""))
      ->type_name("BYTES")
      ->allow_extra_args(false);
}

void declare_topo_changes(CLI::App& topo, TopoOptions& options) {
  const auto add = [&](const char* flag, auto& value, const char* kind, const char* help) {
    return topo.add_option(flag, value, help)
        ->type_name(kind)
        ->allow_extra_args(false)
        ->group("What if");
  };
  CLI::Option* remove =
      add("--remove", options.removed, "TARGET",
          "Take away gpu3, nic2, a NIC's name, a bus id, gpu0-gpu1 or gpu0-switch");
  CLI::Option* slow =
      add("--slow", options.slowed, "TARGET=N%", "Leave a target this much of its speed");
  add("--on-node", options.on_node, "N", "Change only this node, from 0 (default: all)")
      ->check(CLI::Range(0, topology::kMostHosts - 1).description(""));
  add("--compare", options.compare, "FILE",
      "Show what changes with this file on all nodes, or on --on-node")
      ->excludes(remove, slow);
  CLI::Option* optimize = topo.add_flag("--optimize", options.optimize,
                                        "Find better rings, and write them as an NCCL_GRAPH_FILE")
                              ->group("What if");
  add("-o,--output", options.output, "FILE",
      "Where --optimize writes (default: ringside-graph.xml)")
      ->needs(optimize);
}

void declare_topo(CLI::App& app, TopoOptions& options) {
  CLI::App* topo =
      app.add_subcommand("topo", "Say what NCCL or RCCL will do on some hardware, and why");
  declare_topo_job(*topo, options);
  declare_topo_changes(*topo, options);
  const auto add_file = [&](const char* flag, std::string& path, const char* help) {
    topo->add_option(flag, path, help)->type_name("FILE")->group("Output");
  };
  topo->add_flag("--json", options.json, "Print JSON")->group("Output");
  topo->add_flag("--all", options.all, "Also give every path, channel, connection and cost")
      ->group("Output");
  add_number(*topo, "--channel", options.channel, 0, 1000, "The ring and tree to show, from 0")
      ->group("Output");
  add_file("--svg", options.svg, "Draw the node, a ring, and bandwidth against size");
  add_file("--dot", options.dot, "Write the node and a ring for Graphviz");
  add_file("--dump-topology", options.dump_topology, "Write the node as a topology file");
  add_file("--dump-graphs", options.dump_graphs, "Write the predicted graphs as a graph file");
  topo->footer(
      "The NCCL_* and RCCL_* variables in the environment apply; the output lists those used.");
}

// Suggests a spelling for the first word that was not understood.
std::string suggest_word(const CLI::App& app) {
  const std::vector<std::string> unknown = app.remaining(true);
  if (unknown.empty()) return "";
  std::vector<std::string> known;
  if (app.get_subcommands().empty() || !app.remaining().empty()) {
    for (const CLI::App* command : app.get_subcommands({})) known.push_back(command->get_name());
  } else {
    for (const CLI::Option* option : app.get_subcommands()[0]->get_options()) {
      known.push_back(option->get_name());
    }
  }
  return suggestion_for(unknown[0].substr(0, unknown[0].find('=')), known);
}

int run_main(int count, char** arguments) {
  CLI::App app(
      "Ringside says why a multi-GPU job is hung or slow, where its time goes, and what its "
      "hardware can do.",
      "ringside");
  app.set_version_flag("--version", "ringside " RINGSIDE_VERSION, "Print the version");
  app.add_flag_callback(
      "--prefix", [] { throw CLI::CallForVersion(install_prefix().string(), 0); },
      "Print where Ringside is installed");
  app.require_subcommand(0, 1);
  RunOptions run_options;
  WhyOptions why_options;
  SnapshotOptions snapshot_options;
  AttachOptions attach_options;
  TopOptions top_options;
  ReportOptions report_options;
  ExportOptions export_options;
  FunctionsOptions functions_options;
  TopoOptions topo_options;
  bool doctor_json = false;
  bool doctor_tests = false;
  declare_run(app, run_options);
  declare_why(app, why_options);
  declare_snapshot(app, snapshot_options);
  declare_attach(app, attach_options);
  declare_top(app, top_options);
  declare_report(app, report_options);
  declare_export(app, export_options);
  declare_functions(app, functions_options);
  declare_topo(app, topo_options);
  CLI::App* doctor =
      app.add_subcommand("doctor", "Say what can be recorded here, and the remedy for what cannot");
  doctor->add_flag("--self-test", doctor_tests,
                   "Run short jobs with planted faults on this node's GPUs, and measure the cost");
  doctor->add_flag("--json", doctor_json, "Print JSON");
  app.add_subcommand("settings", "List the settings of `run`, as a Markdown table");
  app.add_subcommand("manual", "Print the manual page, for `man -l -`");
  CLI::App* run = app.get_subcommand("run");

  const std::span<char*> words(arguments, count);
  if (count == 3 && std::string_view(words[1]) == kStackHelperCommand) {
    run_stack_helper(parse_integer<pid_t>(words[2]).value_or(0));
    return 0;
  }
  const std::string command = count > 1 ? words[1] : "";
  if (command == "complete") {
    write_stdout(completions(app, {words.begin() + 2, words.end()}));
    return 0;
  }
  const std::size_t own_words = command == "run" ? end_of_options(*run, words) : words.size();
  std::span<char*> job = words.subspan(own_words);
  if (!job.empty() && job[0] == std::string_view("--")) job = job.subspan(1);
  run_options.command = {job.begin(), job.end()};
  try {
    app.parse(static_cast<int>(own_words), arguments);
    if (run->parsed() && job.empty()) throw CLI::RequiredError("the job's command");
    if (app.get_subcommands().empty()) throw CLI::RequiredError("a command");
  } catch (const CLI::ParseError& error) {
    if (error.get_exit_code() == 0) return app.exit(error);
    // Newer versions of CLI11 begin with the program's name, as tell_user() does.
    tell_user(CLI::detail::find_and_replace(error.what(), "ringside: ", "") + suggest_word(app));
    tell_user("see `ringside --help`, or `ringside COMMAND --help`");
    return kExitError;
  }
  if (run->parsed()) {
    complete_settings(*run, run_options);
    run_job(run_options, {words.front(), words.back() + std::strlen(words.back()) + 1});
  }
  if (app.got_subcommand("topo")) return topology::explore_topology(topo_options);
  if (app.got_subcommand("why")) return explain_job(why_options);
  if (app.got_subcommand("snapshot")) return snapshot_job(snapshot_options);
  if (app.got_subcommand("attach")) return attach_to_process(attach_options);
  if (app.got_subcommand("top")) return watch_job(top_options);
  if (app.got_subcommand("report")) return report_job(report_options);
  if (app.got_subcommand("export")) return export_job(export_options);
  if (app.got_subcommand("functions")) return list_functions(functions_options);
  if (doctor->parsed()) return (doctor_tests ? test_on_gpus : examine_machine)(doctor_json);
  write_stdout(app.got_subcommand("manual") ? manual_page(app) : settings_reference(*run));
  return 0;
}

}  // namespace
}  // namespace ringside

int main(int count, char** arguments) {
  const bool is_autorun = count > 3 && std::string_view(arguments[1]) == ringside::kAutorunCommand;
  if (is_autorun) std::memcpy(arguments[1], "run", sizeof "run");
  int status = ringside::kExitError;
  try {
    status = ringside::run_main(count, arguments);
  } catch (const std::exception& error) {
    ringside::tell_user(error.what());
  }
  if (is_autorun) {
    ringside::tell_user("the job runs without being recorded");
    execvp(arguments[3], &arguments[3]);
  }
  return status;
}
