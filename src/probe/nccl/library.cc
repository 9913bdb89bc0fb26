#include "probe/nccl/library.h"

#include <dlfcn.h>

#include <cctype>

namespace ringside::probe::nccl {
namespace {

// A library that is loaded already, even if with RTLD_LOCAL. Lookups also reach its dependencies.
class LoadedLibrary {
 public:
  explicit LoadedLibrary(const char* path)
      : handle_(path != nullptr ? dlopen(path, RTLD_LAZY | RTLD_NOLOAD) : nullptr) {}
  LoadedLibrary(const LoadedLibrary&) = delete;
  LoadedLibrary& operator=(const LoadedLibrary&) = delete;
  ~LoadedLibrary() {
    if (handle_ != nullptr) dlclose(handle_);
    dlerror();  // Our failed lookups are not the job's errors.
  }

  // Without a handle, as for a library linked into the program, this searches the global scope.
  template <class Function>
  Function* find(const char* name) const {
    return reinterpret_cast<Function*>(dlsym(handle_ != nullptr ? handle_ : RTLD_DEFAULT, name));
  }

 private:
  void* handle_;
};

const char* path_containing(const void* address) {
  Dl_info info{};
  return dladdr(address, &info) != 0 ? info.dli_fname : nullptr;
}

}  // namespace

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
  if (named_rccl || library.find<void()>("ncclAllToAllv") != nullptr) {
    identity.vendor = Vendor::kRccl;
  }
  return identity;
}

std::array<char, 20> current_bus_id(const void* address, Vendor vendor) {
  const bool amd = vendor == Vendor::kRccl;
  const LoadedLibrary runtime(amd ? path_containing(address) : "libcuda.so.1");
  auto* get_device = runtime.find<int(int*)>(amd ? "hipGetDevice" : "cuCtxGetDevice");
  auto* get_bus_id =
      runtime.find<int(char*, int, int)>(amd ? "hipDeviceGetPCIBusId" : "cuDeviceGetPCIBusId");
  std::array<char, 20> bus_id{};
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
