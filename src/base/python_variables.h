// Reads the small integers among a Python frame's variables, as base/python_frames.h reads frames.
// The objects' formats are CPython's (Include/cpython/longintrepr.h, Objects/dictobject.c).
#pragma once

#include <optional>

#include "base/python_frames.h"

namespace ringside::python {

template <class Memory>
class Variables {
 public:
  explicit Variables(Reader<Memory>& reader) : reader_(reader), layout_(reader.layout()) {}

  // These return nothing unless the variable is an int from 0 to below 2^30.
  std::optional<int> local(const Frame& frame, std::string_view name) {
    const std::uint64_t code = reader_.word(frame.address + layout_.code) & ~kTagBits;
    // Before 3.11, those that inner functions use follow the rest, and have a list of their own.
    constexpr int kToCellNames = 16;
    std::uint64_t slot = frame.address + layout_.locals;
    for (int list = 0; list <= (layout_.minor_version < 11 ? kToCellNames : 0);
         list += kToCellNames) {
      const std::uint64_t names = reader_.word(code + layout_.local_names + list);
      const std::uint64_t count = std::min(reader_.word(names + layout_.length), kMostVariables);
      for (std::uint64_t index = 0; index < count; ++index, slot += 8) {
        const std::uint64_t value = reader_.word(slot) & ~kTagBits;
        if (value != 0 && has_text(reader_.word(names + layout_.tuple_items + 8 * index), name)) {
          return number(value);
        }
      }
    }
    return std::nullopt;
  }

  std::optional<int> global(const Frame& frame, std::string_view name) {
    const Entries entries = entries_of(reader_.word(frame.address + layout_.globals));
    for (std::uint64_t index = 0; index < std::min(entries.count, kMostVariables); ++index) {
      const std::uint64_t key = entries.first_key + index * entries.stride;
      if (has_text(reader_.word(key), name)) return number(reader_.word(key + 8));
    }
    return std::nullopt;
  }

 private:
  // From 3.14 on, the low bits of a frame's references are a tag.
  static constexpr std::uint64_t kTagBits = 3;
  static constexpr std::uint64_t kMostVariables = 4096;

  // Each key is followed by its value, and preceded by its hash unless all keys are strings.
  struct Entries {
    std::uint64_t first_key;
    std::uint64_t stride;
    std::uint64_t count;
  };

  Entries entries_of(std::uint64_t dictionary) {
    const std::uint64_t keys = reader_.word(dictionary + layout_.dictionary_keys);
    if (layout_.entry_count < 0) {
      const std::uint64_t size = reader_.word(keys + 8);
      const std::uint64_t index_bytes = size * (size <= 0xff ? 1 : size <= 0xffff ? 2 : 4);
      return {keys + 40 + index_bytes + 8, 24, reader_.word(keys + 32)};
    }
    const std::uint64_t sizes = reader_.word(keys + 8);
    const std::uint64_t index_bytes = std::uint64_t{1} << (sizes >> 8 & 63);
    const std::uint64_t hash_bytes = (sizes >> 16 & 0xff) == 0 ? 8 : 0;
    const std::uint64_t count = keys + layout_.entry_count;
    return {count + 8 + index_bytes + hash_bytes, 16 + hash_bytes, reader_.word(count)};
  }

  bool has_text(std::uint64_t string, std::string_view text) {
    std::array<char, 64> buffer;
    return string != 0 && reader_.word(string + layout_.length) == text.size() &&
           reader_.text(string, buffer) == text;
  }

  // An object's type comes just before its length, and a type's name just after.
  bool has_type(std::uint64_t object, std::string_view type) {
    if (object == 0) return false;
    std::uint64_t name =
        reader_.word(reader_.word(object + layout_.length - 8) + layout_.length + 8);
    for (const char letter : type) {
      if (reader_.template get<char>(name++) != letter) return false;
    }
    return reader_.template get<char>(name) == '\0';
  }

  std::optional<int> number(std::uint64_t object) {
    // A variable that an inner function uses is kept in a cell.
    if (has_type(object, "cell")) object = reader_.word(object + layout_.length);
    if (!has_type(object, "int")) return std::nullopt;
    // From 3.12 on, the number of digits is shifted past the sign and a flag.
    const std::uint64_t size = reader_.word(object + layout_.length);
    const std::uint64_t digits = layout_.minor_version >= 12 ? size >> 3 : size;
    if (digits > 1 || (layout_.minor_version >= 12 && (size & 3) == 2)) return std::nullopt;
    return digits == 0 ? 0 : reader_.template get<int>(object + layout_.length + 8);
  }

  Reader<Memory>& reader_;
  const Layout& layout_;
};

}  // namespace ringside::python
