#pragma once

#include <string>
#include <vector>

#include "support/clock.h"
#include "support/files.h"

namespace ringside {

enum class OnStall : std::uint8_t { kReport, kKill };

struct RunSettings {
  std::vector<std::string> command;
  // Absolute.
  Path recording;
  bool trace = false;
  Nanoseconds stall_after = 0;
  OnStall on_stall = OnStall::kReport;
  // A shell command, or "".
  std::string on_verdict;
  // "auto", "on" or "off".
  std::string kernel_events;
};

}  // namespace ringside
