// The settings of `ringside run`. Each is declared once, in settings.cc, which gives its flag, its
// variable, its entry in a file, its help and its row of the reference page.
#pragma once

#include <CLI/CLI.hpp>

#include "cli/commands.h"

namespace ringside {

// Takes one of the words in any letter case, and suggests the nearest for another.
CLI::Validator one_of(const std::vector<std::string>& words);
// The words of an option that was declared with one_of().
std::vector<std::string> choices_of(CLI::Option& option);
CLI::Validator seconds_from(double least);

// Those that `run` and `functions` share.
void declare_function_choice(CLI::App& command, FunctionChoice& choice);
void declare_settings(CLI::App& run, RunOptions& options);

// Gives each setting that had no flag the value of its variable, or else that in the file. For a
// wrong value, throws std::runtime_error that says where it was set.
void complete_settings(CLI::App& run, const RunOptions& options);

// As a Markdown table.
std::string settings_reference(CLI::App& run);

}  // namespace ringside
