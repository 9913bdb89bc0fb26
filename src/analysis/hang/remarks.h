#pragma once

#include "analysis/hang/rules/rules.h"

namespace ringside {

// Adds what limits the verdict as notes, and what the user could set up better as advice.
void add_remarks(const HangContext& context, Diagnosis& diagnosis);

}  // namespace ringside
