// Where CPython keeps what a stack is made of, in 64-bit builds with the GIL.
// tools/python_layout.py prints these rows from an interpreter's own headers.
#pragma once

#include <array>
#include <cstdlib>
#include <cstring>

namespace ringside::python {

// Offsets in bytes; -1 where a version has no such thing.
struct Layout {
  int minor_version;
  // In the runtime, and in an interpreter. From 3.13 on they differ between patch releases, so
  // these say where in the runtime's table of debug offsets the real ones are.
  int interpreters;
  int threads;
  // In a thread state. In 3.11 and 3.12 `frame` leads to a structure on the C stack.
  int next_thread;
  int thread_id;
  int frame;
  int frame_in_c_frame;
  // In a frame. `entry` is a flag in 3.11, and later the frame's owner.
  int previous;
  int code;
  int instruction;
  int entry;
  // In a code object.
  int file;
  int name;
  int first_line;
  int line_table;
  int bytecode;
  // Where a string's characters begin, if it is ASCII and if not.
  int ascii_text;
  int other_text;
};

inline constexpr std::array<Layout, 8> kLayouts = {{
    {8, 32, 8, 8, 176, 24, -1, 24, 32, 104, -1, 104, 112, 40, 120, -1, 48, 72},
    {9, 32, 8, 8, 176, 24, -1, 24, 32, 104, -1, 104, 112, 40, 120, -1, 48, 72},
    {10, 32, 8, 8, 176, 24, -1, 24, 32, 96, -1, 104, 112, 40, 120, -1, 48, 72},
    {11, 40, 16, 8, 152, 56, 8, 48, 32, 56, 68, 112, 128, 72, 136, 184, 48, 72},
    {12, 40, 72, 8, 136, 56, 0, 8, 0, 56, 70, 112, 128, 68, 136, 192, 40, 56},
    {13, 40, 72, 8, 152, 72, -1, 8, 0, 56, 70, 112, 128, 68, 136, 200, 40, 56},
    {14, 40, 72, 8, 152, 72, -1, 8, 0, 56, 74, 112, 128, 68, 136, 208, 40, 56},
    {15, 40, 72, 8, 176, 72, -1, 8, 0, 56, 74, 112, 128, 68, 136, 208, 40, 56},
}};

// Null if the version is not known.
constexpr const Layout* layout_of(int minor_version) {
  for (const Layout& layout : kLayouts) {
    if (layout.minor_version == minor_version) return &layout;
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
