#pragma once

#include <nlohmann/json_fwd.hpp>

#include "model/job.h"

namespace ringside {

// Adds "nodes", and the set-up of each entry of "ranks", which must be those of the job.
void add_setup(const Job& job, nlohmann::ordered_json& json);

}  // namespace ringside
