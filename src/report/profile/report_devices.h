#pragma once

#include "report/profile/report.h"

namespace ringside {

// The report's table of GPUs, with one row for each.
std::string device_columns();
std::vector<std::string> device_rows(const Report& report);

}  // namespace ringside
