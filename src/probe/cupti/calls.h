// Which calls of the runtime and the driver are recorded, and under what names.
#pragma once

#include <string_view>

#include "probe/cupti/abi.h"

namespace ringside::cupti {

inline constexpr std::uint32_t kMostFunctions = 2048;
// By CUPTI's number for the function. "" for one that is not recorded.
using CallNames = std::array<std::array<char, 64>, kMostFunctions>;

// The name as programs write it: "cudaMemcpy" for "cudaMemcpy_ptds_v7000".
constexpr std::string_view without_suffixes(std::string_view name) {
  return name.substr(0, name.find('_', name.find_first_not_of('_')));
}

void for_each_call(const Functions& functions, Domain domain, auto&& visit) {
  for (std::uint32_t function = 1; function < kMostFunctions; ++function) {
    const char* name = nullptr;
    if (functions.get_callback_name(domain, function, &name) == kSuccess && name != nullptr) {
      visit(function, name);
    }
  }
}

void learn_call_names(const Functions& functions, Domain domain, CallNames& names);
// Switches the calls that we do not record, which CUPTI would otherwise time all the same.
void enable_bookkeeping_calls(const Functions& functions, bool is_enabled);

}  // namespace ringside::cupti
