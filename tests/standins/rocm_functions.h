// The functions that the stand-ins of RCCL and HIP put in their tables. Their places there are the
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

// The later ones are beyond the table of the RCCL that 0.6 and 1.0 know.
using RcclTable = Table<43>;
using HipTable = Table<260>;

template <int Place, class Signature>
struct Function {
  const char* name;
};

struct UniqueId {
  std::array<char, 128> bytes;
};
struct Dimensions {
  std::uint32_t x, y, z;
};

using Size = std::size_t;
using Sizes = const std::size_t*;
using Pointer = void*;
using Unrooted = int(Pointer, Pointer, Size, int, Pointer, Pointer);
// With a root or a reduction.
using Rooted = int(Pointer, Pointer, Size, int, int, Pointer, Pointer);
using Varying = int(Pointer, Sizes, Sizes, Pointer, Sizes, Sizes, int, Pointer, Pointer);
using Paired = int(Pointer, Size, int, int, Pointer, Pointer);

constexpr Function<0, Unrooted> kAllGather{"ncclAllGather"};
constexpr Function<1, Rooted> kAllReduce{"ncclAllReduce"};
constexpr Function<2, Unrooted> kAllToAll{"ncclAllToAll"};
constexpr Function<3, Varying> kAllToAllv{"ncclAllToAllv"};
constexpr Function<4, Rooted> kBroadcast{"ncclBroadcast"};
constexpr Function<5, Rooted> kGather{"ncclGather"};
constexpr Function<6, int(Pointer, Pointer, Size, int, int, int, Pointer, Pointer)> kReduce{
    "ncclReduce"};
constexpr Function<7, Rooted> kReduceScatter{"ncclReduceScatter"};
constexpr Function<8, Rooted> kScatter{"ncclScatter"};
constexpr Function<9, Paired> kSend{"ncclSend"};
constexpr Function<10, Paired> kRecv{"ncclRecv"};
constexpr Function<13, int()> kGroupStart{"ncclGroupStart"};
constexpr Function<14, int()> kGroupEnd{"ncclGroupEnd"};
constexpr Function<15, int(int*)> kGetVersion{"ncclGetVersion"};
constexpr Function<17, int(Pointer*, int, UniqueId, int)> kInitRank{"ncclCommInitRank"};
constexpr Function<18, int(Pointer*, int, int*)> kInitAll{"ncclCommInitAll"};
constexpr Function<19, int(Pointer*, int, UniqueId, int, Pointer)> kInitRankConfig{
    "ncclCommInitRankConfig"};
constexpr Function<20, int(Pointer)> kFinalize{"ncclCommFinalize"};
constexpr Function<21, int(Pointer)> kDestroy{"ncclCommDestroy"};
constexpr Function<22, int(Pointer)> kAbort{"ncclCommAbort"};
constexpr Function<23, int(Pointer, int, int, Pointer*, Pointer)> kSplit{"ncclCommSplit"};
constexpr Function<26, int(Pointer, int*)> kGetAsyncError{"ncclCommGetAsyncError"};
constexpr Function<38, int(Pointer, int*, int, Pointer*, Pointer, int)> kShrink{"ncclCommShrink"};
constexpr Function<41, Unrooted> kLaterAllToAll{"ncclAlltoAll"};

constexpr Function<66, int()> kSynchronize{"hipDeviceSynchronize"};
constexpr Function<90, int(Pointer)> kFree{"hipFree"};
constexpr Function<102, int(int*)> kGetDevice{"hipGetDevice"};
constexpr Function<166, int(Pointer, Pointer)> kGraphLaunch{"hipGraphLaunch"};
constexpr Function<214, int(Pointer, Dimensions, Dimensions, Pointer*, Size, Pointer)>
    kLaunchKernel{"hipLaunchKernel"};
constexpr Function<215, int(Pointer*, Size)> kMalloc{"hipMalloc"};
constexpr Function<259, int(Pointer, Pointer, Size, int)> kMemcpy{"hipMemcpy"};

inline void each_of(auto visit, auto... functions) { (visit(functions), ...); }

inline void each_rccl_function(auto visit, bool with_later_ones) {
  each_of(visit, kAllGather, kAllReduce, kAllToAll, kAllToAllv, kBroadcast, kGather, kReduce,
          kReduceScatter, kScatter, kSend, kRecv, kGroupStart, kGroupEnd, kGetVersion, kInitRank,
          kInitAll, kInitRankConfig, kFinalize, kDestroy, kAbort, kSplit, kGetAsyncError);
  if (with_later_ones) each_of(visit, kShrink, kLaterAllToAll);
}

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

}  // namespace rocm
