// Where CPython keeps what a stack is made of, in 64-bit builds.
// tools/python_layout.py prints these rows from an interpreter's own headers.
#pragma once

#include <array>
#include <cstdlib>
#include <cstring>

namespace ringside::python {

// Offsets in bytes; -1 where a version has no such thing.
struct Layout {
  int minor_version;
  int is_free_threaded;
  // In the runtime, and in an interpreter. From 3.13 on they differ between patch releases, so
  // these say where in the runtime's table of debug offsets the real ones are.
  int interpreters;
  int next_interpreter;
  int threads;
  // In a thread state. In 3.11 and 3.12 `frame` leads to a structure on the C stack.
  int next_thread;
  int thread_id;
  int native_thread_id;
  int frame;
  int frame_in_c_frame;
  // In a frame. `entry` is a flag in 3.11, and later the frame's owner. `status` is whether it is
  // executing until 3.9, its state in 3.10, and later its owner.
  int previous;
  int code;
  int instruction;
  int entry;
  int status;
  // In a code object.
  int flags;
  int file;
  int name;
  int first_line;
  int line_table;
  int bytecode;
  // Thread-local bytecode: a code object's array of copies, and a frame's index into it.
  int bytecode_copies;
  int copy_index;
  // The length of a string or bytes object, and the content of the latter.
  int length;
  int bytes;
  // In a string: its kind, counted in bits, and its characters if it is ASCII and if not.
  int kind_bit;
  int ascii_text;
  int other_text;
  // A frame's variables and its globals, and the names of the former in a code object.
  int locals;
  int globals;
  int local_names;
  // The number of entries in a dictionary's table of keys, whose header is private before 3.11.
  int entry_count;
  int dictionary_keys;
  int tuple_items;
};

// clang-format off
inline constexpr std::array<Layout, 10> kLayouts = {{
    {8, 0, 32, 0, 8, 8, 176, -1, 24, -1, 24, 32, 104, -1, 116, 36, 104, 112, 40, 120, -1, -1, -1, 16, 32, 258, 48, 72, 360, 48, 72, -1, 32, 24},
    {9, 0, 32, 0, 8, 8, 176, -1, 24, -1, 24, 32, 104, -1, 116, 36, 104, 112, 40, 120, -1, -1, -1, 16, 32, 258, 48, 72, 360, 48, 72, -1, 32, 24},
    {10, 0, 32, 0, 8, 8, 176, -1, 24, -1, 24, 32, 96, -1, 108, 36, 104, 112, 40, 120, -1, -1, -1, 16, 32, 258, 48, 72, 352, 48, 72, -1, 32, 24},
    {11, 0, 40, 0, 16, 8, 152, 160, 56, 8, 48, 32, 56, 68, 69, 48, 112, 128, 72, 136, 184, -1, -1, 16, 32, 258, 48, 72, 72, 8, 96, 24, 32, 24},
    {12, 0, 40, 0, 72, 8, 136, 144, 56, 0, 8, 0, 56, 70, 70, 48, 112, 128, 68, 136, 192, -1, -1, 16, 32, 258, 40, 56, 72, 24, 96, 24, 32, 24},
    {13, 0, 40, 64, 72, 8, 152, 160, 72, -1, 8, 0, 56, 70, 70, 48, 112, 128, 68, 136, 200, -1, -1, 16, 32, 258, 40, 56, 72, 24, 96, 24, 32, 24},
    {14, 0, 40, 64, 72, 8, 152, 160, 72, -1, 8, 0, 56, 74, 74, 48, 112, 128, 68, 136, 208, -1, -1, 16, 32, 258, 40, 56, 80, 24, 96, 24, 32, 32},
    {15, 0, 40, 64, 72, 8, 176, 184, 72, -1, 8, 0, 56, 74, 74, 48, 112, 128, 68, 136, 208, -1, -1, 16, 32, 258, 40, 56, 80, 24, 96, 24, 32, 32},
    {13, 1, 40, 64, 72, 8, 152, 160, 72, -1, 8, 0, 56, 70, 70, 64, 128, 144, 84, 152, 216, -1, -1, 32, 48, 386, 56, 72, 72, 24, 112, 24, 48, 40},
    {14, 1, 40, 64, 72, 8, 152, 160, 72, -1, 8, 0, 56, 78, 78, 64, 128, 144, 84, 152, 232, 224, 72, 32, 48, 392, 56, 72, 80, 24, 112, 24, 48, 48},
}};
// clang-format on

// Null if the version is not known.
constexpr const Layout* layout_of(int minor_version, bool is_free_threaded = false) {
  for (const Layout& layout : kLayouts) {
    if (layout.minor_version != minor_version) continue;
    if ((layout.is_free_threaded != 0) == is_free_threaded) return &layout;
  }
  return nullptr;
}

// From the text of Py_GetVersion.
inline const Layout* layout_of(const char* version) {
  if (std::strncmp(version, "3.", 2) != 0 || std::strstr(version, "free-threading") != nullptr) {
    return nullptr;
  }
  return layout_of(static_cast<int>(std::strtol(version + 2, nullptr, 10)));
}

}  // namespace ringside::python
