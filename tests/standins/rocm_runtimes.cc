// HIP, which hands its tables to rocprofiler-register, and a program's calls through it. A real SDK
// would read the others, so with STANDIN_HAS_ONLY_HIP there is only HIP's own.
#include <dlfcn.h>

#include <cstdlib>
#include <tuple>

#include "rocm_functions.h"

extern "C" int rocprofiler_register_library_api_table(const char* name, void* import,
                                                      std::uint32_t version, void** tables,
                                                      std::uint64_t count, void* identifier);

namespace rocm {
namespace {

constexpr int kOutOfMemory = 2;

constinit HipTable hip;
// Null with a real SDK, or none.
const Driver* driver = nullptr;
const Tracer* tracer = nullptr;

Pointer at(std::uintptr_t address) { return reinterpret_cast<Pointer>(address); }

template <int Place, class... Arguments>
void define(
    auto& table, Function<Place, int(Arguments...)> /*which*/,
    std::type_identity_t<int (*)(Arguments...)> body = [](Arguments...) { return 0; }) {
  table.functions[Place] = reinterpret_cast<void*>(body);
}

template <int Place, class... Arguments>
int call(auto& table, Function<Place, int(Arguments...)> /*which*/,
         std::type_identity_t<Arguments>... arguments) {
  const auto first = std::get<0>(std::tuple(arguments..., Size{}));
  if (tracer != nullptr) tracer->call(Place, false, &first);
  const int result = reinterpret_cast<int (*)(Arguments...)>(table.functions[Place])(arguments...);
  if (tracer != nullptr) tracer->call(Place, true, &first);
  return result;
}

int hand_over(const char* name, void* table) {
  std::uint64_t identifier = 0;
  return rocprofiler_register_library_api_table(name, nullptr, 60400, &table, 1, &identifier);
}

void hand_over_other(const char* name) {
  static constinit Table<1> empty;
  if (std::getenv("STANDIN_HAS_ONLY_HIP") == nullptr) hand_over(name, &empty);
}

void find_driver() {
  if (tracer != nullptr) {
    driver = &tracer->driver;
    return;
  }
  for (const char* name : {"librocprofiler-sdk.so.0", "librocprofiler-sdk.so.1"}) {
    if (void* sdk = dlopen(name, RTLD_LAZY | RTLD_NOLOAD)) {
      driver = static_cast<const Driver*>(dlsym(sdk, "standin_driver"));
    }
  }
}

// Any library with kernels makes HIP do this while it is being loaded.
[[gnu::constructor]] void register_kernels() { hand_over_other("hip_compiler"); }

// As HIP's first call does.
void start_hip() {
  define(hip, kGetDevice);
  define(hip, kMalloc, [](Pointer* memory, Size bytes) {
    if (bytes > Size{1} << 40) return kOutOfMemory;
    *memory = at(0x7000'0000);
    if (driver != nullptr) driver->allocate(0x7000'0000, bytes);
    return 0;
  });
  define(hip, kFree, [](Pointer memory) {
    if (driver != nullptr) driver->allocate(reinterpret_cast<std::uintptr_t>(memory), 0);
    return 0;
  });
  define(hip, kMemcpy, [](Pointer, Pointer, Size bytes, int kind) {
    if (driver != nullptr) driver->copy(kind + 1, bytes);
    return 0;
  });
  define(hip, kLaunchKernel, [](Pointer kernel, Dimensions, Dimensions, Pointer*, Size, Pointer) {
    if (driver != nullptr) driver->dispatch(reinterpret_cast<std::uintptr_t>(kernel), 1);
    return 0;
  });
  define(hip, kGraphLaunch, [](Pointer, Pointer) {
    for (int node = 0; driver != nullptr && node < 2; ++node) driver->dispatch(5000, 2);
    return 0;
  });
  define(hip, kSynchronize, [] {
    if (driver != nullptr) driver->finish();
    return 0;
  });
  hand_over("hip", &hip);
  hand_over_other("hsa");
}

}  // namespace

extern "C" {

void standin_register_tracer(const Tracer* its_own) { tracer = its_own; }

void launch_kernel() { call(hip, kLaunchKernel, at(1), {}, {}, nullptr, 0, nullptr); }
void copy_within_gpu() { call(hip, kMemcpy, at(0x7000'0000), at(0x7100'0000), 64, 3); }
void synchronize() { call(hip, kSynchronize); }

// It comes before every other call.
void load_kernels() {
  start_hip();
  find_driver();
  if (driver == nullptr) return;
  // The SDK's text does not last.
  std::array<char, 32> symbol{"_Z5saxpyifPfS_.kd"};
  driver->load_kernel(1, symbol.data());
  symbol = {"graph_node.kd"};
  driver->load_kernel(5000, symbol.data());
  symbol = {};
}

void use_gpu() {
  Pointer memory = nullptr;
  int device = 0;
  call(hip, kGetDevice, &device);
  call(hip, kMalloc, &memory, Size{1} << 50);
  call(hip, kMalloc, &memory, Size{3} << 30);
  call(hip, kMemcpy, memory, &device, 4096, 1);
  call(hip, kGraphLaunch, at(0x6000), nullptr);
  launch_kernel();
  call(hip, kMemcpy, &device, memory, 512, 2);
  synchronize();
  call(hip, kFree, memory);
}
}

}  // namespace rocm
