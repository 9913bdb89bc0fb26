// The agents of one user on a node share a textfile or a port. Each leaves its own Prometheus
// metrics in its ring directory, and whoever publishes joins them all.
#pragma once

#include "base/clock.h"
#include "base/files.h"

namespace ringside {

// The file name of the parts that are meant for this textfile or address.
std::string metrics_part_name(std::string_view target);

// Readers see the old content or the new, never a part. Throws std::system_error.
void replace_file(const Path& path, std::string_view content, mode_t mode);

// The time since the file was written; kNever if it does not exist.
Nanoseconds age_of_file(const Path& path);

// Reads the parts of living agents.
std::vector<std::string> read_metrics_parts(const std::string& name,
                                            const Path& skipped_directory = {});

// Each family once, with the samples of all parts.
std::string join_metrics(const std::vector<std::string>& parts);

}  // namespace ringside
