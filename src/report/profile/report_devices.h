#pragma once

#include "report/profile/brief.h"
#include "report/profile/report.h"

namespace ringside {

// The report's table of GPUs, with one row for each.
void write_devices(const Report& report, TextTables& text);

}  // namespace ringside
