#include "agent/profile/python_keys.h"

#include "base/python_frames.h"

namespace ringside {

PythonKeys read_python_keys(CachedMemory& memory, const buffer::Header& header,
                            std::uint64_t pthread, StackMaker& stacks) {
  PythonKeys found;
  const python::Layout* layout = python::layout_of(header.python_minor_version);
  if (header.python_runtime == 0 || layout == nullptr || pthread == 0) return found;
  python::Reader reader(memory, *layout);
  const auto add = [&](const python::Frame& frame) {
    found.keys.push_back(frame.key());
    if (stacks.knows_python_place(frame.key())) return;
    std::array<char, python::kLongestName> function;
    std::array<char, buffer::kLongestText> file;
    stacks.add_python_place(frame.key(), reader.text(frame.name, function),
                            reader.text(frame.file, file), reader.line(frame));
  };
  reader.for_each_state(header.python_runtime, [&](std::uint64_t state) {
    if (reader.word(state + layout->thread_id) != pthread) return true;
    found.is_torn = !reader.for_innermost_frames(state, python::kDeepestStack, add);
    // A state that is being made for a new thread still has its creator's id, and no frame.
    return found.keys.empty();
  });
  return found;
}

}  // namespace ringside
