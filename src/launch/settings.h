#pragma once

#include <optional>
#include <string>
#include <vector>

#include "abi/probe_settings.h"
#include "base/files.h"
#include "base/types/function_choice.h"
#include "launch/causal_settings.h"
#include "launch/time_windows.h"

namespace ringside {

enum class OnStall : std::uint8_t { kReport, kKill };

struct ListenAddress {
  // A numeric address, never a name.
  std::string host;
  std::string port;

  std::string text() const;
};

struct RunSettings {
  std::vector<std::string> command;
  // Absolute.
  Path recording;
  bool trace = false;
  Nanoseconds stall_after = 0;
  OnStall on_stall = OnStall::kReport;
  // Shell commands, or "".
  std::string on_verdict;
  std::string on_exit;
  // "auto", "on" or "off".
  std::string kernel_events;
  // Absolute, or empty.
  Path prometheus_file;
  std::optional<ListenAddress> prometheus_address;

  ProbeSettings probe;
  FunctionChoice functions;
  CausalSettings causal;
  std::vector<std::string> counter_names;
  // As their variables have them.
  std::string gpu_counters;
  std::string counted_kernels;
  Nanoseconds metrics_period = 0;
  TimeWindows windows;
  TimeWindows sample_windows;
  // As kSelectedRegionsVariable has them.
  std::string selected_regions;
  // May be empty.
  std::string debug_path;
};

}  // namespace ringside
