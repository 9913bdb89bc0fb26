#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "base/files.h"
#include "base/types/function_choice.h"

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
  std::string on_exit;
  std::string kernel_events = "auto";
  std::string config;
  std::string prometheus_file;
  std::string prometheus_listen;

  std::vector<std::string> only;
  std::vector<std::string> without;
  bool sample = false;
  double sample_rate = 250;
  std::string sample_clock = "auto";
  std::vector<std::string> counters;
  std::vector<std::string> gpu_counters;
  std::vector<std::string> counted_kernels;
  std::string debug_path;
  FunctionChoice functions;
  bool locks = false;
  std::vector<std::string> lock_kinds;
  // "function", "line" or "".
  std::string causal;
  std::vector<std::string> causal_only;
  std::vector<std::string> causal_without;
  std::vector<std::string> speedups;
  bool whole_run = false;
  // 0 lets the other options decide.
  double metrics_period_seconds = 0;
  double buffer_mebibytes = 64;
  double delay_seconds = 0;
  double duration_seconds = 0;
  int repeat = 1;
  std::vector<std::string> windows;
  std::vector<std::string> sample_windows;
  std::string selected_regions;
};

struct FunctionsOptions {
  std::string file;
  FunctionChoice choice;
  bool json = false;
};

struct SnapshotOptions {
  std::string recording;
  int pid = 0;
};

struct AttachOptions {
  int pid = 0;
  std::string recording;
  double duration_seconds = 0;
  double sample_rate = RunOptions().sample_rate;
};

struct WhyOptions {
  std::vector<std::string> paths;
  int pid = 0;
  int attempt = 0;
  bool json = false;
  bool all = false;
};

struct TopOptions {
  std::string recording;
  int attempt = 0;
  bool once = false;
  double interval_seconds = 1;
  std::string sort = "attention";
};

struct SelectionOptions {
  std::string recording;
  int attempt = 0;
  std::string agent;
  std::string ranks;
  double from_seconds = 0;
  double to_seconds = 1e9;
};

struct ReportOptions {
  SelectionOptions selection;
  std::string by;
  std::string html;
  std::string baseline;
  bool json = false;
  bool all = false;
};

struct ExportOptions {
  SelectionOptions selection;
  std::string by;
  std::string format;
  std::string output = "-";
};

struct TopoOptions {
  std::vector<std::string> files;
  std::string machine;
  bool list_machines = false;
  int nodes = 0;  // 0: one for each file.
  std::string library;
  bool no_p2p = false;
  bool mnnvl = false;
  int domain_nodes = 0;
  std::string data_type = "float32";
  std::vector<std::uint64_t> sizes;

  std::vector<std::string> removed;
  std::vector<std::string> slowed;
  int on_node = -1;
  std::string compare;
  bool optimize = false;
  std::string output = "ringside-graph.xml";

  bool json = false;
  bool all = false;
  int channel = 0;
  std::string svg;
  std::string dot;
  std::string dump_topology;
  std::string dump_graphs;
};

inline void write_stdout(std::string_view text) {
  if (!write_all(STDOUT_FILENO, text)) throw_errno("cannot write to standard output");
}

// These throw std::exception with a message for the user.
[[noreturn]] void run_job(const RunOptions& options, std::span<char> own_arguments);
int explain_job(const WhyOptions& options);
int snapshot_job(const SnapshotOptions& options);
int attach_to_process(const AttachOptions& options);
int watch_job(const TopOptions& options);
int report_job(const ReportOptions& options);
int examine_machine(bool as_json);
int test_on_gpus(bool as_json);
int list_functions(const FunctionsOptions& options);
int export_job(const ExportOptions& options);
namespace topology {
int explore_topology(const TopoOptions& options);
}

}  // namespace ringside
