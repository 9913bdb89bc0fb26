// Other tools' files, and looks at processes from outside, to the model.
#pragma once

#include "model/job.h"

namespace ringside::importer {

struct Imported {
  // None if no rank is known.
  std::vector<Job> jobs;
  // Its calls have exact times, and all have ended, so it can only have been slow.
  bool is_profile = false;
  // Why it may have hung although there is no finding, as a clause; or "".
  std::string doubt;
  // What was read, and what could not be, as sentences.
  std::vector<std::string> notes;
  // What the data rules out, for a hang that it does not explain; or "".
  std::string hint;
  // The one setting that would tell the waiting ranks apart next time; or "".
  std::string setting;
};

// Recognises each file by its content. `seen` are ranks whose stacks were taken from outside.
// Throws std::runtime_error if there is nothing to go by.
Imported import_job(const std::vector<Path>& files, std::vector<Process> seen = {});

}  // namespace ringside::importer
