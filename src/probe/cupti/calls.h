// Which calls of the runtime and the driver are recorded, and under what names.
#pragma once

#include "probe/cupti/abi.h"

namespace ringside::cupti {

inline constexpr std::uint32_t kMostFunctions = 2048;
// By CUPTI's number for the function. "" for one that is not recorded.
using CallNames = std::array<std::array<char, 64>, kMostFunctions>;

void learn_call_names(const Functions& functions, Domain domain, CallNames& names);
// Switches the calls that we do not record, which CUPTI would otherwise time all the same.
void enable_bookkeeping_calls(const Functions& functions, bool is_enabled);

}  // namespace ringside::cupti
