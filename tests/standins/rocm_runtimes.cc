// RCCL and HIP, which hand their tables to rocprofiler-register, and a program's calls through
// them.
#include <dlfcn.h>

#include <cstdio>

#include "rocm_functions.h"

extern "C" int rocprofiler_register_library_api_table(const char* name, void* import,
                                                      std::uint32_t version, void** tables,
                                                      std::uint64_t count, void* identifier);

namespace rocm {
namespace {

constexpr int kOutOfMemory = 2;
constexpr int kInvalidUsage = 5;

constinit RcclTable rccl;
constinit HipTable hip;
// Null with a real SDK, or none.
const Driver* driver = nullptr;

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
  return reinterpret_cast<int (*)(Arguments...)>(table.functions[Place])(arguments...);
}

int hand_over(const char* name, void* table) {
  std::uint64_t identifier = 0;
  return rocprofiler_register_library_api_table(name, nullptr, 60400, &table, 1, &identifier);
}

int create(Pointer* communicator, std::uintptr_t address) {
  *communicator = at(address);
  return 0;
}

void find_driver() {
  for (const char* name : {"librocprofiler-sdk.so.0", "librocprofiler-sdk.so.1"}) {
    if (void* sdk = dlopen(name, RTLD_LAZY | RTLD_NOLOAD)) {
      driver = static_cast<const Driver*>(dlsym(sdk, "standin_driver"));
    }
  }
}

// Real HIP also does this while it is being loaded.
[[gnu::constructor]] void start_hip() {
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
}

}  // namespace

extern "C" {

// Each argument has a value of its own, so that one that is misplaced shows.
void call_all_of_rccl() {
  each_rccl_function([](auto function) { define(rccl, function); }, true);
  define(rccl, kInitRank, [](Pointer* made, int, UniqueId, int) { return create(made, 0xc1); });
  define(rccl, kInitRankConfig,
         [](Pointer* made, int, UniqueId, int, Pointer) { return create(made, 0xc2); });
  define(rccl, kInitAll, [](Pointer* made, int, int*) { return create(made, 0xc3); });
  define(rccl, kSplit,
         [](Pointer, int, int, Pointer* made, Pointer) { return create(made, 0xc4); });
  define(rccl, kShrink,
         [](Pointer, int*, int, Pointer* made, Pointer, int) { return create(made, 0xc5); });
  define(rccl, kGroupEnd, [] { return kInvalidUsage; });
  define(rccl, kGetAsyncError, [](Pointer, int* error) {
    *error = 6;
    return 0;
  });
  hand_over("rccl", &rccl);

  Pointer world = nullptr;
  Pointer other = nullptr;
  int number = 0;
  Pointer from = at(0xa0);
  Pointer to = at(0xb0);
  Pointer stream = at(0x50);
  const std::array<Size, 4> sizes = {21, 22, 23, 24};
  constexpr int kType = 9;
  constexpr int kMaximum = 2;
  call(rccl, kGetVersion, &number);
  call(rccl, kInitRank, &world, 8, UniqueId{"first"}, 5);
  call(rccl, kInitRankConfig, &other, 4, UniqueId{"second"}, 3, nullptr);
  call(rccl, kInitAll, &other, 1, nullptr);
  call(rccl, kSplit, world, 7, 1, &other, nullptr);
  call(rccl, kAllGather, from, to, 10, kType, world, stream);
  call(rccl, kAllReduce, from, to, Size{5} << 30, kType, kMaximum, world, stream);
  call(rccl, kAllToAll, from, to, 12, kType, world, stream);
  call(rccl, kAllToAllv, from, &sizes[0], &sizes[1], to, &sizes[2], &sizes[3], kType, world,
       stream);
  call(rccl, kBroadcast, from, to, 14, kType, 3, world, stream);
  call(rccl, kGather, from, to, 15, kType, 4, world, stream);
  call(rccl, kReduce, from, to, 16, kType, kMaximum, 6, world, stream);
  call(rccl, kReduceScatter, from, to, 17, kType, kMaximum, world, stream);
  call(rccl, kScatter, from, to, 18, kType, 7, world, stream);
  call(rccl, kGroupStart);
  call(rccl, kSend, from, 19, kType, 6, world, stream);
  call(rccl, kRecv, to, 20, kType, 4, world, stream);
  std::printf("the program got %d\n", call(rccl, kGroupEnd));
  call(rccl, kGetAsyncError, world, &number);
  call(rccl, kAbort, other);
  call(rccl, kFinalize, world);
  call(rccl, kDestroy, world);
  call(rccl, kShrink, world, &number, 1, &other, nullptr, 0);
  call(rccl, kLaterAllToAll, from, to, 25, kType, world, stream);
  std::fflush(stdout);
}

void launch_kernel() { call(hip, kLaunchKernel, at(1), {}, {}, nullptr, 0, nullptr); }
void synchronize() { call(hip, kSynchronize); }

void load_kernels() {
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
