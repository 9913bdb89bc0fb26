#pragma once

#include "diagnosis/kinds.h"

namespace ringside {

// Adds what limits the verdict as notes, and what the user could set up better as advice.
void add_remarks(const Evidence& evidence, Diagnosis& diagnosis);

}  // namespace ringside
