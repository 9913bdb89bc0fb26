#include "probe/cupti/calls.h"

#include <algorithm>
#include <string_view>

namespace ringside::cupti {
namespace {

// These cause no work on the GPU, and frameworks make several for each kernel.
bool is_bookkeeping(std::string_view name) {
  constexpr std::array kParts = {"Get",         "Query",     "Peek",           "Occupancy",
                                 "IsCapturing", "SetDevice", "ThreadExchange", "CtxSetCurrent",
                                 "ElapsedTime"};
  return std::any_of(kParts.begin(), kParts.end(),
                     [&](const char* part) { return name.find(part) != std::string_view::npos; });
}

}  // namespace

void learn_call_names(const Functions& functions, Domain domain, CallNames& names) {
  for_each_call(functions, domain, [&](std::uint32_t function, const char* name) {
    if (!is_bookkeeping(name)) {
      without_suffixes(name).copy(names[function].data(), names[function].size() - 1);
    }
  });
}

void enable_bookkeeping_calls(const Functions& functions, bool is_enabled) {
  for (const Domain domain : {Domain::kDriver, Domain::kRuntime}) {
    const auto enable =
        domain == Domain::kDriver ? functions.enable_driver_call : functions.enable_runtime_call;
    if (enable == nullptr) continue;
    for_each_call(functions, domain, [&](std::uint32_t function, const char* name) {
      if (is_bookkeeping(name)) enable(function, is_enabled ? 1 : 0);
    });
  }
}

}  // namespace ringside::cupti
