// Every setting is declared here, once: its flag, its variable and its help.
#include <CLI/CLI.hpp>

#include <cstring>

#include "agent/stacks/stacks.h"
#include "cli/commands.h"
#include "support/environment.h"
#include "support/text.h"
#include "topology/cost/model.h"

namespace ringside {
namespace {

// CLI11 silently ignores a variable whose value is invalid, so a variable is given as the default,
// and checked like one.
void also_from(const char* name, CLI::Option* option) {
  option->description(option->get_description() + " [" + name + "]");
  if (const std::string_view value = variable(name); !value.empty()) {
    option->default_str(std::string(value))->force_callback();
  }
}

CLI::Validator one_of(const std::vector<std::string>& words) {
  return CLI::IsMember(words, CLI::ignore_case);
}

CLI::Validator seconds() {
  const auto check = [](const std::string& text) {
    char* end = nullptr;
    const double value = std::strtod(text.c_str(), &end);
    return *end == '\0' && value >= 0.1 && value <= 1e8
               ? ""
               : text + " is not a number of seconds from 0.1 to 1e8";
  };
  return {check, ""};
}

CLI::App* declare_run(CLI::App& app, RunOptions& options) {
  CLI::App* run = app.add_subcommand("run", "Record a job, and say why if it hangs");
  also_from(kOutputVariable, run->add_option("-o,--output", options.output,
                                             "Where to record; a job's agents must share it "
                                             "(default: ringside-JOBID or ringside-TIME)")
                                 ->type_name("DIR"));
  also_from("RINGSIDE_STALL_AFTER",
            run->add_option("--stall-after", options.stall_after_seconds,
                            "Give a verdict when nothing has moved for this long")
                ->type_name("SECONDS")
                ->check(seconds())
                ->capture_default_str());
  also_from("RINGSIDE_ON_STALL", run->add_option("--on-stall", options.on_stall,
                                                 "Whether to end the job after the verdict")
                                     ->transform(one_of({"report", "kill"}))
                                     ->capture_default_str());
  also_from("RINGSIDE_ON_VERDICT",
            run->add_option(
                   "--on-verdict", options.on_verdict,
                   "A shell command to run on a verdict, which it gets as JSON on standard input")
                ->type_name("COMMAND"));
  also_from(
      kKernelEventsVariable,
      run->add_option(
             "--kernel-events", options.kernel_events,
             "Record when calls start and end on the GPU; auto does so unless /dev/shm is small")
          ->transform(one_of({"auto", "on", "off"}))
          ->capture_default_str());
  also_from("RINGSIDE_TRACE",
            run->add_flag("--trace", options.trace,
                          "Keep every call and proxy operation, not only recent ones"));
  run->footer("The job follows the options:\n  ringside run [OPTIONS] -- COMMAND [ARGUMENTS...]");
  return run;
}

// Where `run`'s own words end. The job's never pass through CLI11, which would split "[x,y]".
std::size_t end_of_options(const CLI::App& run, std::span<char*> words) {
  std::size_t index = 2;
  for (; index < words.size() && words[index][0] == '-' && words[index] != std::string_view("--");
       ++index) {
    const CLI::Option* option = run.get_option_no_throw(words[index]);
    if (option != nullptr && option->get_items_expected() > 0) ++index;
  }
  return std::min(index, words.size());
}

void declare_recording(CLI::App& command, std::string& recording, int& attempt) {
  command.add_option("recording", recording, "The recording's directory")
      ->type_name("DIR")
      ->required();
  command
      .add_option("--attempt", attempt,
                  "Which attempt, from 1 (default: the latest with a finding, or else the latest)")
      ->type_name("N")
      ->check(CLI::Range(1, 1'000'000).description(""));
}

CLI::App* declare_why(CLI::App& app, WhyOptions& options) {
  CLI::App* why = app.add_subcommand("why", "Say why a running or ended job is hung");
  declare_recording(*why, options.recording, options.attempt);
  why->add_flag("--json", options.json, "Print JSON");
  why->add_flag("--all", options.all, "Also list every rank and process");
  why->footer("Exits 0 with no finding, 1 with findings, and 2 on an error.");
  return why;
}

void declare_export(CLI::App& app, ExportOptions& options) {
  CLI::App* command = app.add_subcommand("export", "Write a recording for other tools");
  declare_recording(*command, options.recording, options.attempt);
  command->add_option("--format", options.format, "proxytrace: the lines of RCCL's proxy trace")
      ->transform(one_of({"proxytrace"}))
      ->required();
  command->add_option("-o,--output", options.output, "Where to write (default: standard output)")
      ->type_name("FILE");
}

void declare_topo_job(CLI::App& topo, TopoOptions& options) {
  CLI::Option* files =
      topo.add_option(
              "files", options.files,
              "NCCL_TOPO_DUMP_FILE dumps, one for each node; the last stands for any further "
              "nodes (default: this machine)")
          ->type_name("FILE");
  topo.add_option("--machine", options.machine, "A machine of the catalogue")
      ->type_name("NAME")
      ->excludes(files);
  topo.add_flag("--list-machines", options.list_machines, "List the catalogue");
  topo.add_option("-n,--nodes", options.nodes, "How many nodes the job has")
      ->type_name("N")
      ->check(CLI::Range(1, topology::kMostHosts).description(""));
  topo.add_option("--as", options.library,
                  "The library (default: nccl-2.28 or rccl-2.28, by the GPUs)")
      ->transform(one_of(topology::library_flags()));
  topo.add_flag("--no-p2p", options.no_p2p,
                "The driver gives GPUs no peer access, as with GeForce");
  topo.add_flag("--mnnvl", options.mnnvl, "The nodes are one NVLink domain");
  topo.add_option("--domain-nodes", options.domain_nodes, "Each N nodes are one NVLink domain")
      ->type_name("N")
      ->check(CLI::Range(1, topology::kMostDevices).description(""));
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

CLI::App* declare_topo(CLI::App& app, TopoOptions& options) {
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
  topo->add_option("--channel", options.channel, "The ring and tree to show, from 0")
      ->type_name("N")
      ->check(CLI::Range(0, 1000).description(""))
      ->group("Output");
  add_file("--svg", options.svg, "Draw the node, a ring, and bandwidth against size");
  add_file("--dot", options.dot, "Write the node and a ring for Graphviz");
  add_file("--dump-topology", options.dump_topology, "Write the node as a topology file");
  add_file("--dump-graphs", options.dump_graphs, "Write the predicted graphs as a graph file");
  topo->footer(
      "The NCCL_* and RCCL_* variables in the environment apply; the output lists those used.");
  return topo;
}

int run_main(int count, char** arguments) {
  CLI::App app("Ringside says why a multi-GPU job is hung, and what its hardware can do.",
               "ringside");
  app.set_version_flag("--version", "ringside " RINGSIDE_VERSION);
  app.require_subcommand(0, 1);
  RunOptions run_options;
  WhyOptions why_options;
  ExportOptions export_options;
  TopoOptions topo_options;
  const CLI::App* run = declare_run(app, run_options);
  const CLI::App* why = declare_why(app, why_options);
  declare_export(app, export_options);
  const CLI::App* topo = declare_topo(app, topo_options);

  const std::span<char*> words(arguments, count);
  if (count == 3 && std::string_view(words[1]) == kStackHelperCommand) {
    run_stack_helper(parse_integer<pid_t>(words[2]).value_or(0));
    return 0;
  }
  const std::string command = count > 1 ? words[1] : "";
  const std::size_t own_words = command == "run" ? end_of_options(*run, words) : words.size();
  std::span<char*> job = words.subspan(own_words);
  if (!job.empty() && job[0] == std::string_view("--")) job = job.subspan(1);
  run_options.command = {job.begin(), job.end()};
  try {
    app.parse(static_cast<int>(own_words), arguments);
    if (run->parsed() && job.empty()) throw CLI::RequiredError("the job's command");
    if (app.get_subcommands().empty()) throw CLI::RequiredError("one of run, why, export and topo");
  } catch (const CLI::ParseError& error) {
    if (error.get_exit_code() == 0) return app.exit(error);
    tell_user(error.what());
    tell_user("see `ringside --help`, or `ringside COMMAND --help`");
    return kExitError;
  }
  if (run->parsed()) {
    run_job(run_options, {words.front(), words.back() + std::strlen(words.back()) + 1});
  }
  if (topo->parsed()) return explore_topology(topo_options);
  return why->parsed() ? explain_job(why_options) : export_job(export_options);
}

}  // namespace
}  // namespace ringside

int main(int count, char** arguments) {
  try {
    return ringside::run_main(count, arguments);
  } catch (const std::exception& error) {
    ringside::tell_user(error.what());
    return ringside::kExitError;
  }
}
