#pragma once

#include <stop_token>

#include "base/types/function_choice.h"
#include "base/types/patch.h"
#include "inspect/symbols/module.h"

namespace ringside {

inline constexpr const char* kNoDecoder =
    "native functions can be traced only on x86-64, by a ringside that was built with Zydis";

struct PlannedFunction {
  std::string name;
  std::uint64_t address = 0;
  std::uint64_t bytes = 0;
  std::uint32_t instructions = 0;
  // The setting that chose it.
  const char* chosen_by = nullptr;
  // Why it is left alone, as the end of a sentence; or null if it has a patch.
  const char* obstacle = nullptr;
  Patch patch;
};

struct PatchPlan {
  // Those that are chosen, in the order of their addresses.
  std::vector<PlannedFunction> functions;
  bool has_llvm_unwinder = false;
};

// For a program or library. Throws std::runtime_error if it cannot be read. A stop leaves out the
// remaining functions.
PatchPlan plan_patches(const std::shared_ptr<const ModuleFile>& file, const FunctionChoice& choice,
                       const std::stop_token& stop = {});

}  // namespace ringside
