// What launchers and terminals add to the lines of a job.
#pragma once

#include "import/log/facts.h"

namespace ringside::importer {

// For a file that a launcher has written for one rank.
Label label_of_file(const Path& path);

// Takes the prefixes of srun, mpirun, torchrun, Ray, pdsh and kubectl off the line, and adds what
// they say to the label.
void take_prefixes(std::string_view& line, Label& label);

void remove_colours(std::string& line);

// The time of day in a line of glog's form, as "E1230 05:57:55"; or 0.
Nanoseconds time_in_line(std::string_view line);

}  // namespace ringside::importer
