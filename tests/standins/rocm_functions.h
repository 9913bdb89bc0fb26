// The functions that the stand-in of HIP puts in its table. Their places there are the
// real ones, and also the SDK's numbers for them, so a real SDK can wrap them too.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

namespace rocm {

template <std::size_t Size>
struct Table {
  std::uint64_t size = sizeof(Table);
  std::array<void*, Size> functions{};
};

using HipTable = Table<260>;

template <int Place, class Signature>
struct Function {
  const char* name;
};

struct Dimensions {
  std::uint32_t x, y, z;
};

using Size = std::size_t;
using Pointer = void*;

constexpr Function<66, int()> kSynchronize{"hipDeviceSynchronize"};
constexpr Function<90, int(Pointer)> kFree{"hipFree"};
constexpr Function<102, int(int*)> kGetDevice{"hipGetDevice"};
constexpr Function<166, int(Pointer, Pointer)> kGraphLaunch{"hipGraphLaunch"};
constexpr Function<214, int(Pointer, Dimensions, Dimensions, Pointer*, Size, Pointer)>
    kLaunchKernel{"hipLaunchKernel"};
constexpr Function<215, int(Pointer*, Size)> kMalloc{"hipMalloc"};
constexpr Function<259, int(Pointer, Pointer, Size, int)> kMemcpy{"hipMemcpy"};

inline void each_of(auto visit, auto... functions) { (visit(functions), ...); }

inline void each_hip_function(auto visit) {
  each_of(visit, kSynchronize, kFree, kGetDevice, kGraphLaunch, kLaunchKernel, kMalloc, kMemcpy);
}

// What a real SDK learns from HSA, the stand-in of HIP tells the stand-in of the SDK.
struct Driver {
  void (*load_kernel)(std::uint64_t id, const char* symbol);
  void (*dispatch)(std::uint64_t kernel, std::uint64_t queue);
  void (*copy)(int direction, std::uint64_t bytes);
  // 0 bytes free it.
  void (*allocate)(std::uint64_t address, std::uint64_t bytes);
  void (*finish)();
};

// What HIP tells roctracer, once that has asked.
struct Tracer {
  Driver driver;
  void (*call)(int function, bool has_returned, const void* first_argument);
};

}  // namespace rocm
