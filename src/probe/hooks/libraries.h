// The libraries that have hooks, and how the preloaded library tells the plugin of them.
#pragma once

#include "probe/hooks/module.h"

namespace ringside::probe {

// Tools that stand in front of a library define some of its names, but not these too.
inline bool is_nccl(const Module& module) {
  return module.defines("ncclGroupEnd") && module.defines("ncclCommUserRank");
}
inline bool is_mpi(const Module& module) { return module.defines("PMPI_Init"); }
inline bool is_cuda_driver(const Module& module) {
  return module.defines("cuGraphLaunch") && module.defines("cuDevicePrimaryCtxRetain");
}
inline bool is_hip(const Module& module) {
  return module.defines("hipGraphLaunch") && module.defines("hipSetDevice");
}

// Builds without torch.distributed lack this, which is the virtual table of c10d::TCPStore.
inline bool is_torch(const Module& module) { return module.defines("_ZTVN4c10d8TCPStoreE"); }

// The plugin's function that hooks all such libraries which have no hooks yet.
inline constexpr const char* kInstallHooksSymbol = "ringside_internal_install_hooks";

// The plugin defines these. A library's constructors may not have run, so they must not call it.
void hook_nccl(const Module& library);
void hook_mpi(const Module& library);
void hook_cuda_driver(const Module& library);
void hook_hip(const Module& library);
void hook_torch(const Module& library);

}  // namespace ringside::probe
