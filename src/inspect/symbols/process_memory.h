#pragma once

#include <fcntl.h>
#include <fmt/format.h>

#include "base/files.h"

namespace ringside {

class ProcessMemory {
 public:
  // Throws std::system_error if we may not read it.
  explicit ProcessMemory(pid_t pid)
      : file_(open(fmt::format("/proc/{}/mem", pid).c_str(), O_RDONLY | O_CLOEXEC)) {
    if (!file_) throw_errno("cannot read its memory");
  }

  // Returns how much was mapped.
  std::size_t read(std::uint64_t address, void* destination, std::size_t size) const {
    return std::max<ssize_t>(pread(file_.get(), destination, size, static_cast<off_t>(address)), 0);
  }

  std::string read(std::uint64_t address, std::size_t size) const {
    std::string bytes(size, '\0');
    bytes.resize(read(address, bytes.data(), size));
    return bytes;
  }

 private:
  Descriptor file_;
};

// For a MemoryCache.
struct FetchFromProcess {
  const ProcessMemory* memory;

  bool operator()(std::uint64_t address, void* destination, std::size_t size) const {
    return memory->read(address, destination, size) == size;
  }
};

}  // namespace ringside
