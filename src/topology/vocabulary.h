// Path types, collectives, algorithms and protocols, named as NCCL and RCCL name them.
#pragma once

#include <array>
#include <optional>
#include <string_view>

namespace ringside::topology {

// How far apart two devices are, nearest first. docs/topology-rules.md explains each.
enum class PathType { kLoc, kNvl, kNvb, kC2c, kPix, kPxb, kP2c, kPxn, kPhb, kSys, kNet, kDis };
inline constexpr std::array<std::string_view, 12> kPathTypeNames = {
    "LOC", "NVL", "NVB", "C2C", "PIX", "PXB", "P2C", "PXN", "PHB", "SYS", "NET", "DIS"};

enum class Collective { kAllReduce, kAllGather, kReduceScatter, kBroadcast, kReduce };
inline constexpr std::array<std::string_view, 5> kCollectiveNames = {
    "AllReduce", "AllGather", "ReduceScatter", "Broadcast", "Reduce"};

// Among equally fast algorithms or protocols, the libraries take the first in this order. Only RCCL
// has the last three, and it picks them by fixed rules, without a cost.
enum class Algorithm { kTree, kRing, kNvls, kNvlsTree, kPat, kDirect, kDda, kHierarchical };
inline constexpr std::array<std::string_view, 8> kAlgorithmNames = {
    "Tree", "Ring", "NVLS", "NVLSTree", "PAT", "Direct", "DDA", "Hier"};

enum class Protocol { kLl, kLl128, kSimple };
inline constexpr std::array<std::string_view, 3> kProtocolNames = {"LL", "LL128", "Simple"};

inline constexpr std::array kCollectives = {Collective::kAllReduce, Collective::kAllGather,
                                            Collective::kReduceScatter, Collective::kBroadcast,
                                            Collective::kReduce};
inline constexpr std::array kModelledAlgorithms = {
    Algorithm::kTree, Algorithm::kRing, Algorithm::kNvls, Algorithm::kNvlsTree, Algorithm::kPat};
inline constexpr std::array kProtocols = {Protocol::kLl, Protocol::kLl128, Protocol::kSimple};

template <class Enum>
constexpr int index_of(Enum value) {
  return static_cast<int>(value);
}

constexpr std::string_view name_of(Collective value) { return kCollectiveNames[index_of(value)]; }
constexpr std::string_view name_of(Algorithm value) { return kAlgorithmNames[index_of(value)]; }
constexpr std::string_view name_of(Protocol value) { return kProtocolNames[index_of(value)]; }

// AllGather and ReduceScatter: each rank owns a slice of the buffer.
constexpr bool is_sliced(Collective collective) {
  return collective == Collective::kAllGather || collective == Collective::kReduceScatter;
}

// Broadcast and Reduce: data runs once down a chain.
constexpr bool is_rooted(Collective collective) {
  return collective == Collective::kBroadcast || collective == Collective::kReduce;
}

// NCCL_CROSS_NIC: whether a channel may leave a node by another NIC than it came in by.
enum class CrossNic { kNever = 0, kFreely = 1, kIfFaster = 2 };

}  // namespace ringside::topology
