// Questions about one thread's frames, among those of a process.
#pragma once

#include <algorithm>
#include <initializer_list>
#include <span>

#include "base/types/python.h"
#include "base/types/stacks.h"

namespace ringside {

// Innermost first.
inline std::span<const StackFrame> frames_of_thread(std::span<const StackFrame> frames,
                                                    std::int32_t thread, Language language) {
  const auto is_own = [&](const StackFrame& frame) {
    return frame.thread == thread && frame.language == language;
  };
  const auto first = std::ranges::find_if(frames, is_own);
  return {first, std::find_if_not(first, frames.end(), is_own)};
}

// Python's library and installed packages are the framework, and so is native code under Python.
inline bool is_users_frame(const StackFrame& frame) {
  return frame.language == Language::kPython && !is_installed_code(frame.file);
}

inline bool is_system_header(std::string_view file) {
  return file.starts_with("/usr/include/") || file.find("/include/c++/") != std::string::npos ||
         file.find("-linux-gnu/c++/") != std::string::npos;
}

inline bool has_users_code(std::span<const StackFrame> frames) {
  return std::ranges::any_of(frames, is_users_frame);
}

// Whether any frame has one of the parts in that field.
inline bool mentions(std::span<const StackFrame> frames, std::string StackFrame::*field,
                     std::initializer_list<std::string_view> parts) {
  return std::ranges::any_of(frames, [&](const StackFrame& frame) {
    return std::ranges::any_of(parts, [&](std::string_view part) {
      return (frame.*field).find(part) != std::string::npos;
    });
  });
}

}  // namespace ringside
