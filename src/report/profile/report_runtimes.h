// What the report says of OpenMP, Kokkos and locks.
#pragma once

#include "model/profile/runtime_totals.h"
#include "report/json_values.h"
#include "report/profile/brief.h"

namespace ringside {

void write_runtimes(const RuntimeTotals& totals, TextTables& text);

// An object with the keys "barriers", "kernels", "copies" and "lock_waits".
Json runtimes_as_json(const RuntimeTotals& totals);

}  // namespace ringside
