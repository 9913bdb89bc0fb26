#include "probe/host/python.h"

#include <new>

#include "probe/host/host.h"

// Null unless the program is, or is linked with, CPython.
// NOLINTBEGIN(readability-identifier-naming, bugprone-reserved-identifier)
extern "C" {
[[gnu::weak, gnu::visibility("default")]] const char* Py_GetVersion();
[[gnu::weak, gnu::visibility("default")]] void _PyEval_EvalFrameDefault();
[[gnu::weak, gnu::visibility("default")]] extern char _PyRuntime;
}
// NOLINTEND(readability-identifier-naming, bugprone-reserved-identifier)

namespace ringside::host {

void describe_python(buffer::Header& header) {
  if (Py_GetVersion == nullptr || !settings().categories.has(Category::kPython)) return;
  const char* version = Py_GetVersion();
  if (std::strncmp(version, "3.", 2) != 0) return;
  header.python_minor_version = static_cast<int>(std::strtol(version + 2, nullptr, 10));
  if (python::layout_of(header.python_minor_version) == nullptr ||
      std::strstr(version, "free-threading") != nullptr) {
    return;
  }
  header.python_runtime = reinterpret_cast<std::uintptr_t>(&_PyRuntime);
  header.python_loop = reinterpret_cast<std::uintptr_t>(&_PyEval_EvalFrameDefault);
}

PythonSampler::Result PythonSampler::write_frames(const buffer::Header& header, Stream& stream,
                                                  std::uint64_t ticks) {
  const python::Layout* layout = python::layout_of(header.python_minor_version);
  if (header.python_runtime == 0 || layout == nullptr) return Result::kNoFrames;
  python::Reader reader(*new (memory_.data()) Memory({header.pid}), *layout);
  bool fits = true;
  std::size_t count = 0;
  const auto flush = [&] {
    const std::size_t pending = (count - 1) % keys_.size() + 1;
    fits = fits &&
           stream.write(buffer::Kind::kPythonFrames, pending == count ? buffer::kFirstPiece : 0,
                        ticks, {reinterpret_cast<const char*>(keys_.data()), pending * 8});
  };
  reader.for_each_frame(header.python_runtime, pthread_self(), [&](const python::Frame& frame) {
    const std::uint64_t key = frame.key() | 1;
    std::uint64_t& described = described_[key / 2 % described_.size()];
    if (described != key) {
      const std::string_view function = reader.text(frame.name, function_);
      const buffer::PythonPlace place{key, reader.line(frame),
                                      static_cast<std::uint32_t>(function.size())};
      fits = fits && stream.write(buffer::Kind::kPythonPlace, 0, ticks, bytes_of(place), function,
                                  reader.text(frame.file, file_));
      if (fits) described = key;
    }
    keys_[count++ % keys_.size()] = frame.key();
    if (count % keys_.size() == 0) flush();
  });
  if (count % keys_.size() != 0) flush();
  if (!fits) return Result::kNoRoom;
  return count > 0 ? Result::kWritten : Result::kNoFrames;
}

}  // namespace ringside::host
