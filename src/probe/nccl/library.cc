#include "probe/nccl/library.h"

#include <cctype>
#include <cstring>

#include "probe/loaded_library.h"

namespace ringside::probe::nccl {

LibraryIdentity identify_library(const void* address, int abi) {
  const char* path = path_containing(address);
  const LoadedLibrary library(path);
  LibraryIdentity identity{.abi = static_cast<std::uint8_t>(abi)};
  if (auto* get_version = library.find<int(int*)>("ncclGetVersion")) {
    get_version(&identity.version);
    identity.vendor = Vendor::kNccl;
  }
  const char* slash = path != nullptr ? std::strrchr(path, '/') : nullptr;
  const bool named_rccl = slash != nullptr && std::string_view(slash + 1).starts_with("librccl.");
  // Meta's fork of NCCL has ncclAllToAllv too, so HIP is checked as well.
  if (named_rccl || (library.defines("ncclAllToAllv") && library.defines("hipGetDevice"))) {
    identity.vendor = Vendor::kRccl;
  }
  return identity;
}

BusId current_bus_id(const void* address, Vendor vendor) {
  const bool amd = vendor == Vendor::kRccl;
  const LoadedLibrary runtime(amd ? path_containing(address) : "libcuda.so.1");
  auto* get_device = runtime.find<int(int*)>(amd ? "hipGetDevice" : "cuCtxGetDevice");
  auto* get_bus_id =
      runtime.find<int(char*, int, int)>(amd ? "hipDeviceGetPCIBusId" : "cuDeviceGetPCIBusId");
  BusId bus_id{};
  int device = 0;
  if (get_device == nullptr || get_bus_id == nullptr || get_device(&device) != 0 ||
      get_bus_id(bus_id.data(), bus_id.size() - 1, device) != 0) {
    return {};
  }
  // As sysfs spells it.
  for (char& letter : bus_id) {
    letter = static_cast<char>(std::tolower(static_cast<unsigned char>(letter)));
  }
  return bus_id;
}

}  // namespace ringside::probe::nccl
