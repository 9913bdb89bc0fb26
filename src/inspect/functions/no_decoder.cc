// Takes the place of this folder's other files in a build without Zydis.
#include <stdexcept>

#include "inspect/functions/plan.h"

namespace ringside {

PatchPlan plan_patches(const std::shared_ptr<const ModuleFile>& /*file*/,
                       const FunctionChoice& /*choice*/, const std::stop_token& /*stop*/) {
  throw std::runtime_error(kNoDecoder);
}

}  // namespace ringside
