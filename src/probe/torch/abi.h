// As much of PyTorch's C++ types as the hooks read. All of it is the same from 2.4 to 2.16
// (torch/csrc/distributed/c10d/Types.hpp and TCPStore.hpp). Tensors are asked through its stable C
// interface instead.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <span>

namespace ringside::probe::torch {

// Its one member is a pointer.
struct Tensor {
  void* implementation;
};

template <class Element>
struct Vector {
  Element* first;
  Element* last;
  Element* end_of_storage;

  std::span<Element> elements() const { return {first, last}; }
};
using Tensors = Vector<Tensor>;

// Wheels before 2.7 have libstdc++'s old std::string. Both begin with the address of the text.
struct OldString {
  const char* text;
};
struct NewString : OldString {
  std::array<std::size_t, 3> rest;
};

// A result that is returned through memory, as one with a destructor is. Ours has none, so that a
// hook passes on what it owns.
template <std::size_t Words>
struct Owned {
  Owned() = default;
  Owned(const Owned& other) : words(other.words) {}  // NOLINT(modernize-use-equals-default)
  Owned& operator=(const Owned&) = default;

  std::array<void*, Words> words{};
};
// A c10::intrusive_ptr. An argument of this type is always passed by its address.
using Pointer = Owned<1>;

struct ReduceOp {
  void* virtual_table;
  std::uint64_t reference_counts;
  std::uint8_t operation;
  void* supplement;
};

// The beginnings of the options of a call with a reduction, a root, or both.
struct ReductionOptions {
  ReduceOp reduction;
};
struct RootOptions {
  std::int64_t root;
};
struct ReduceOptions : ReductionOptions, RootOptions {};

// The beginning of a TCPStore.
template <class String>
struct TcpStore {
  std::array<std::uint64_t, 3> base;
  String host;
  std::uint16_t port;
};

}  // namespace ringside::probe::torch
