// PyTorch does not tell NCCL the names of its process groups. But it asks a group for its back end
// before each call, so the hook of that leaves the name here for the hooks of NCCL.
#pragma once

#include <string_view>

#include "abi/slots.h"
#include "probe/hooks/module.h"

namespace ringside::probe {

using GroupName = decltype(CommunicatorSlot::name);

// Of the group that the thread has used last, or null.
inline constinit thread_local const GroupName* last_group_name = nullptr;

// Null if the call is not PyTorch's, as when vLLM makes it through ctypes. This takes the loader's
// lock.
inline const char* group_name_of_call(const void* return_address) {
  const auto is_from_torch = [&] {
    const std::string_view caller = Module::containing(return_address).path();
    return caller.substr(caller.rfind('/') + 1).starts_with("libtorch");
  };
  return last_group_name != nullptr && is_from_torch() ? last_group_name->data() : nullptr;
}

}  // namespace ringside::probe
