#pragma once

#include "cli/commands.h"
#include "interpret/attempts.h"
#include "model/profile/summary.h"

namespace ringside {

// The part of the recording that the options choose.
Selection choose_selection(const Attempts& attempts, const SelectionOptions& options);

Grouping grouping_named(std::string_view name);

}  // namespace ringside
