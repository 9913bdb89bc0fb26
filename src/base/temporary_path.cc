#include "base/temporary_path.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <unistd.h>

#include <array>

#include "base/machine.h"

namespace ringside {

TemporaryPath::TemporaryPath()
    : path_(std::filesystem::temp_directory_path() / fmt::format("ringside-{:016x}", random_id())) {
  std::array<int, 2> ends{};
  if (pipe2(ends.data(), O_CLOEXEC) != 0) throw_errno("cannot create a pipe");
  const Descriptor watched(ends[0]);
  lifeline_ = Descriptor(ends[1]);
  if (fork() != 0) return;
  // What is sent to the process group, as by Ctrl-C, must not reach the child.
  setsid();
  lifeline_ = {};
  if (char nothing = 0; read(watched.get(), &nothing, 1) == 0) remove_tree(path_);
  _exit(0);
}

}  // namespace ringside
