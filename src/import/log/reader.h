#pragma once

#include "import/log/facts.h"

namespace ringside::importer {

// Reads a job's output in one pass. If it throws, `log` has what came before.
void read_log(Input& input, Log& log);

// Whether the text has any line that would be read.
bool has_known_lines(std::string_view text);

}  // namespace ringside::importer
