#pragma once

#include <array>
#include <cstdint>

#include "abi/shared_memory.h"
#include "base/hash.h"

namespace ringside::probe {

// A hash table keyed by a library's handles. It neither locks nor allocates. Any thread may use it,
// but each key only from one thread at a time. A key fits only in its own bucket; 0 is no key.
template <class Value, std::size_t Size>
class HandleTable {
 public:
  Value* find(std::uint64_t key) {
    const std::size_t first = first_place(key);
    for (std::size_t place = first; key != 0 && place < first + kPlaces; ++place) {
      if (shared::load(keys_[place]) == key) return &value_at(place);
    }
    return nullptr;
  }

  // Null if there is no room.
  Value* put(std::uint64_t key, const Value& value) {
    if (Value* known = find(key)) return &(*known = value);
    const std::size_t first = first_place(key);
    for (std::size_t place = first; key != 0 && place < first + kPlaces; ++place) {
      if (shared::load(keys_[place]) != 0 ||
          !shared::replace<std::uint64_t>(keys_[place], 0, kTaken)) {
        continue;
      }
      value_at(place) = value;
      shared::store(keys_[place], key);
      return &value_at(place);
    }
    return nullptr;
  }

  void erase(const Value& value) { shared::store(keys_[&value - &value_at(0)], 0); }

  // `visit` may erase the value that it is given.
  void for_each(auto visit) {
    for (std::size_t place = 0; place < Size; ++place) {
      const std::uint64_t key = shared::load(keys_[place]);
      if (key != 0 && key != kTaken) visit(value_at(place));
    }
  }

 private:
  enum : std::uint64_t { kPlaces = 16, kTaken = ~std::uint64_t{0} };

  static std::size_t first_place(std::uint64_t key) {
    return scramble(key) % (Size / kPlaces) * kPlaces;
  }
  Value& value_at(std::size_t place) { return reinterpret_cast<Value*>(values_.data())[place]; }

  std::array<std::uint64_t, Size> keys_{};
  // Zeroed bytes, whatever a Value's defaults, so that a static table takes no memory until used.
  // NOLINTNEXTLINE(bugprone-sizeof-expression): a Value may be a pointer.
  alignas(Value) std::array<std::byte, Size * sizeof(Value)> values_{};
};

}  // namespace ringside::probe
