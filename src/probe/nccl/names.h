// The library's names and numbers for functions, types and so on (src/collectives.cc, nccl.h).
#pragma once

#include <array>

#include "base/types/collectives.h"

namespace ringside::probe::nccl {

template <class Enum>
struct Name {
  const char* text;
  // The number that ABI v1 uses in place of the text.
  std::uint8_t number;
  Enum value;
};

// Includes the NUL.
inline constexpr int kLongestName = 16;

// Each table has the commonest names first.
template <class Enum>
inline constexpr std::nullptr_t kNames = nullptr;

template <>
inline constexpr auto kNames<Function> = std::to_array<Name<Function>>({
    {"AllReduce", 4, Function::kAllReduce},
    {"Send", 6, Function::kSend},
    {"Recv", 7, Function::kRecv},
    {"AllGather", 2, Function::kAllGather},
    {"ReduceScatter", 3, Function::kReduceScatter},
    {"Broadcast", 0, Function::kBroadcast},
    {"Reduce", 1, Function::kReduce},
    {"AlltoAll", 8, Function::kAllToAll},
    {"Scatter", 9, Function::kScatter},
    {"Gather", 10, Function::kGather},
});

template <>
inline constexpr auto kNames<DataType> = std::to_array<Name<DataType>>({
    {"ncclFloat32", 7, DataType::kFloat32},
    {"ncclBfloat16", 9, DataType::kBfloat16},
    {"ncclInt8", 0, DataType::kInt8},
    {"ncclFloat16", 6, DataType::kFloat16},
    // The one valid type that the library has no name for.
    {"Unknown", 1, DataType::kUint8},
    {"ncclInt64", 4, DataType::kInt64},
    {"ncclInt32", 2, DataType::kInt32},
    {"ncclFloat64", 8, DataType::kFloat64},
    {"ncclFloat8e4m3", 10, DataType::kFloat8E4M3},
    {"ncclFloat8e5m2", 11, DataType::kFloat8E5M2},
    {"ncclUint32", 3, DataType::kUint32},
    {"ncclUint64", 5, DataType::kUint64},
    {"ncclUint8", 1, DataType::kUint8},
});

template <>
inline constexpr auto kNames<Algorithm> = std::to_array<Name<Algorithm>>({
    {"RING", 1, Algorithm::kRing},
    {"TREE", 0, Algorithm::kTree},
    {"NVLS", 4, Algorithm::kNvls},
    {"NVLS_TREE", 5, Algorithm::kNvlsTree},
    {"PAT", 6, Algorithm::kPat},
    {"COLLNET_DIRECT", 2, Algorithm::kCollNetDirect},
    {"COLLNET_CHAIN", 3, Algorithm::kCollNetChain},
});

template <>
inline constexpr auto kNames<Protocol> = std::to_array<Name<Protocol>>({
    {"SIMPLE", 2, Protocol::kSimple},
    {"LL", 0, Protocol::kLL},
    {"LL128", 1, Protocol::kLL128},
});

// Unrolled, this compares letters with constants, which is several times cheaper than strcmp.
template <class Enum>
Enum decode(const char* text) {
  if (text == nullptr) return Enum::kUnknown;
#pragma GCC unroll 16
  for (const Name<Enum>& name : kNames<Enum>) {
#pragma GCC unroll 16
    for (int letter = 0; letter < kLongestName; ++letter) {
      if (text[letter] != name.text[letter]) break;
      if (name.text[letter] == '\0') return name.value;
    }
  }
  return Enum::kUnknown;
}

template <class Enum>
Enum decode(std::uint8_t number) {
  for (const Name<Enum>& name : kNames<Enum>) {
    if (number == name.number) return name.value;
  }
  return Enum::kUnknown;
}

// Copies a name into an event of another version.
template <class Enum>
void translate(const char* text, const char*& target) {
  target = text;
}

template <class Enum>
void translate(const char* text, std::uint8_t& target) {
  const Enum value = decode<Enum>(text);
  for (const Name<Enum>& name : kNames<Enum>) {
    if (value == name.value) target = name.number;
  }
}

// Numbers past the built-in operators are a communicator's own, and differ between ranks.
constexpr Reduction decode_reduction(std::uint32_t number) {
  constexpr std::array kBuiltIn = {Reduction::kSum, Reduction::kProduct, Reduction::kMax,
                                   Reduction::kMin, Reduction::kAverage};
  return number < kBuiltIn.size() ? kBuiltIn[number] : Reduction::kCustom;
}

}  // namespace ringside::probe::nccl
