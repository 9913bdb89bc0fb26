#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/clock.h"

namespace ringside {

struct Command {
  // The program is looked up in PATH.
  std::vector<std::string> arguments;
  // NAME=VALUE, added to our own environment.
  std::vector<std::string> variables = {};
  std::string input = {};
  Nanoseconds timeout = 0;
  // It then gets the terminal's signals with us, and the timeout kills it but not its children.
  bool shares_process_group = false;
};

struct CommandResult {
  std::string output;
  std::string errors;
  // As wait(2) gives it.
  int wait_status = 0;
  bool timed_out = false;
};

// Runs a helper in a process group of its own, with default signal handling, and kills the group at
// the timeout. Nothing if it cannot be started; errno says why.
std::optional<CommandResult> run_command(const Command& command);

// A null-terminated array for exec, which points into `strings`.
std::vector<char*> pointers_to(const std::vector<std::string>& strings);

}  // namespace ringside
