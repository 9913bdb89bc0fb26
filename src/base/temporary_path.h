#pragma once

#include "base/descriptor.h"
#include "base/files.h"

namespace ringside {

// An unused name in the temporary directory. What is put there is removed with this object, or soon
// after the process is killed. It forks, so it must be made before any thread.
class TemporaryPath {
 public:
  TemporaryPath();
  ~TemporaryPath() { remove_tree(path_); }
  TemporaryPath(const TemporaryPath&) = delete;
  TemporaryPath& operator=(const TemporaryPath&) = delete;

  const Path& path() const { return path_; }

 private:
  Path path_;
  // A child waits for this end of a pipe to close.
  Descriptor lifeline_;
};

}  // namespace ringside
