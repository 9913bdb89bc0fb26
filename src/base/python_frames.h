// Reads a Python thread's frames from the interpreter's memory, which may be changing or half set
// up. The probe does so in a signal handler, so nothing here locks or allocates.
//
// `Memory` has `bool read(address, destination, size)`, which fails where nothing is mapped.
// The line tables' formats are CPython's (Objects/lnotab_notes.txt, InternalDocs/code_objects.md).
#pragma once

#include <algorithm>
#include <cstdint>
#include <cstring>
#include <span>
#include <string_view>
#include <utility>

#include "base/hash.h"
#include "base/python_layouts.h"
#include "base/utf8.h"

namespace ringside::python {

inline constexpr int kDeepestStack = 2048;
inline constexpr std::size_t kLongestName = 256;

struct Frame {
  // Addresses of objects.
  std::uint64_t name = 0;
  std::uint64_t file = 0;
  std::uint64_t line_table = 0;
  std::int32_t first_line = 0;
  // In bytes from the start of the bytecode.
  std::int32_t instruction = 0;
  // It was called from C, so it is the outermost of one call of the interpreter's loop.
  bool is_entry = false;
  std::uint64_t address = 0;

  // Equal for frames at the same place, apart from the low bit, which marks an entry. Addresses are
  // reused, but hardly all of these at once.
  std::uint64_t key() const {
    const std::uint64_t place =
        static_cast<std::uint64_t>(first_line) << 32 | static_cast<std::uint32_t>(instruction);
    return hash_pair(hash_pair(name, file), hash_pair(line_table, place)) << 1 | (is_entry ? 1 : 0);
  }
};

template <class Memory>
class Reader {
 public:
  Reader(Memory& memory, const Layout& layout) : memory_(memory), layout_(layout) {}

  // Calls `visit(frame)`, innermost first, for the thread with this pthread_t.
  template <class Visit>
  void for_each_frame(std::uint64_t runtime, std::uint64_t thread, Visit visit) {
    for_each_state(runtime, [&](std::uint64_t state) {
      // A state that is being made for a new thread still has its creator's id, and no frame.
      const std::uint64_t frame = word(state + layout_.thread_id) == thread ? frame_of(state) : 0;
      walk(frame, kDeepestStack, visit);
      return frame == 0;
    });
  }

  // Calls `visit(state)` for each PyThreadState, the newest interpreter's first, while it says
  // true.
  template <class Visit>
  void for_each_state(std::uint64_t runtime, Visit visit) {
    const auto offset = [&](int listed) {
      return layout_.minor_version >= 13 ? word(runtime + listed) : listed;
    };
    int steps_left = 4096;
    for (std::uint64_t interpreter = word(runtime + offset(layout_.interpreters));
         interpreter != 0 && --steps_left > 0;
         interpreter = word(interpreter + offset(layout_.next_interpreter))) {
      for (std::uint64_t state = word(interpreter + offset(layout_.threads));
           state != 0 && --steps_left > 0; state = word(state + layout_.next_thread)) {
        if (!visit(state)) return;
      }
    }
  }

  // Calls `visit(frame)` for the first few frames of a PyThreadState. False if the stack is seen to
  // be torn, as when it ends at a frame that has returned or yielded and so has lost its caller.
  template <class Visit>
  bool for_innermost_frames(std::uint64_t state, int most, Visit visit) {
    return walk(frame_of(state), most, visit);
  }

  // A string object's text as UTF-8, cut to fit.
  std::string_view text(std::uint64_t string, std::span<char> buffer) {
    const int state = get<std::uint8_t>(string + layout_.kind_bit / 8) >> layout_.kind_bit % 8;
    const std::size_t width = state & 7;
    const bool is_compact = (state & 8) != 0;
    const bool is_ascii = (state & 16) != 0;
    if (!is_compact || width == 0 || width > 4) return {};
    const std::uint64_t start = string + (is_ascii ? layout_.ascii_text : layout_.other_text);
    const std::uint64_t length = word(string + layout_.length);
    std::size_t size = 0;
    for (std::uint64_t index = 0; index < length && size + 4 <= buffer.size(); ++index) {
      std::uint32_t letter = 0;
      if (!memory_.read(start + index * width, &letter, width)) break;
      size += encode_utf8(letter, &buffer[size]);
    }
    return {buffer.data(), size};
  }

  int line(const Frame& frame) {
    constexpr std::uint64_t kLargestTable = 1 << 20;
    next_ = frame.line_table + layout_.bytes;
    end_ = next_ + std::min(word(frame.line_table + layout_.length), kLargestTable);
    std::uint32_t line = frame.first_line;
    for (std::int32_t covered = 0; next_ < end_ && covered <= frame.instruction;) {
      if (layout_.minor_version >= 11) {
        const std::uint8_t head = next_byte();
        covered += 2 * ((head & 7) + 1);
        line += line_change(head >> 3 & 15);
        continue;
      }
      covered += next_byte();
      const auto change = static_cast<std::int8_t>(next_byte());
      // In 3.10 an entry describes the bytes that it covers, and before that those which follow.
      const bool applies =
          layout_.minor_version == 10 ? change != -128 : covered <= frame.instruction;
      if (applies) line += change;
    }
    return static_cast<int>(line);
  }

  const Layout& layout() const { return layout_; }

  // Zero where nothing is mapped.
  template <class Value>
  Value get(std::uint64_t address) {
    Value value{};
    return memory_.read(address, &value, sizeof value) ? value : Value{};
  }
  std::uint64_t word(std::uint64_t address) { return get<std::uint64_t>(address); }

 private:
  template <class Visit>
  bool walk(std::uint64_t address, int most, Visit visit) {
    // From 3.12 on, an entry is known only by the marker that follows it.
    Frame pending;
    std::uint64_t last = 0;
    std::uint64_t landmark = 0;
    for (int depth = 0; address != 0 && depth < most; ++depth) {
      // Frames that are reused while we read can form a cycle, which Brent's method finds.
      if (address == landmark) return false;
      if ((depth & (depth - 1)) == 0) landmark = address;
      constexpr std::uint8_t kFirstMarkerOwner = 3;
      if (layout_.minor_version >= 12 &&
          get<std::uint8_t>(address + layout_.entry) >= kFirstMarkerOwner) {
        pending.is_entry = true;
      } else {
        if (pending.name != 0) visit(pending);
        pending = read_frame(address);
      }
      last = std::exchange(address, word(address + layout_.previous));
    }
    if (pending.name != 0) visit(pending);
    if (address != 0 || last == 0) return true;
    if (layout_.minor_version >= 12) return pending.is_entry;
    // A generator or coroutine may have been resumed since, so its status proves nothing.
    constexpr std::uint32_t kResumable = 0x2a0;
    return (get<std::uint32_t>(word(last + layout_.code) + layout_.flags) & kResumable) == 0 &&
           get<std::uint8_t>(last + layout_.status) == (layout_.minor_version < 10 ? 1 : 0);
  }

  std::uint64_t frame_of(std::uint64_t state) {
    const std::uint64_t frame = word(state + layout_.frame);
    return frame != 0 && layout_.frame_in_c_frame >= 0 ? word(frame + layout_.frame_in_c_frame)
                                                       : frame;
  }

  std::uint64_t bytecode_of(std::uint64_t frame, std::uint64_t code) {
    if (layout_.bytecode_copies < 0) return code + layout_.bytecode;
    // The array begins with its length.
    const std::uint64_t index = get<std::uint32_t>(frame + layout_.copy_index);
    return word(word(code + layout_.bytecode_copies) + 8 * (index + 1));
  }

  Frame read_frame(std::uint64_t address) {
    // From 3.14 on, its low bits are a tag.
    const std::uint64_t code = word(address + layout_.code) & ~std::uint64_t{3};
    const int version = layout_.minor_version;
    const std::uint64_t instruction =
        version >= 11 ? word(address + layout_.instruction) - bytecode_of(address, code)
                      : get<std::int32_t>(address + layout_.instruction) *
                            std::int64_t{version == 10 ? 2 : 1};
    return {.name = word(code + layout_.name),
            .file = word(code + layout_.file),
            .line_table = word(code + layout_.line_table),
            .first_line = get<std::int32_t>(code + layout_.first_line),
            .instruction = static_cast<std::int32_t>(instruction),
            .is_entry =
                version < 11 || (version == 11 && get<std::uint8_t>(address + layout_.entry) != 0),
            .address = address};
  }

  std::uint8_t next_byte() { return get<std::uint8_t>(next_++); }

  // Of an entry in the table of 3.11 and later. Leaves `next_` at the entry after it.
  int line_change(int form) {
    int change = form == 11 ? 1 : form == 12 ? 2 : 0;
    if (form == 13 || form == 14) {
      std::uint32_t value = 0;
      std::uint8_t byte = 0x40;
      for (int shift = 0; (byte & 0x40) != 0 && shift < 30; shift += 6) {
        byte = next_byte();
        value |= (byte & 0x3fU) << shift;
      }
      change = static_cast<int>(value >> 1) * ((value & 1) != 0 ? -1 : 1);
    }
    while (next_ < end_ && get<std::uint8_t>(next_) < 0x80) ++next_;
    return change;
  }

  Memory& memory_;
  const Layout& layout_;
  // In a line table.
  std::uint64_t next_ = 0;
  std::uint64_t end_ = 0;
};

}  // namespace ringside::python
