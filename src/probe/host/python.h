// The Python frames of the thread that a sample interrupts.
#pragma once

#include <sys/uio.h>
#include <unistd.h>

#include "base/memory_cache.h"
#include "base/python_frames.h"
#include "probe/host/stream.h"

namespace ringside::host {

// Reads this process's memory through the kernel, so that a stale pointer cannot fault.
struct SafeRead {
  pid_t pid;

  bool operator()(std::uint64_t address, void* destination, std::size_t size) const {
    const iovec to{destination, size};
    const iovec from{reinterpret_cast<void*>(address), size};
    return process_vm_readv(pid, &to, 1, &from, 1, 0) == static_cast<ssize_t>(size);
  }
};

void describe_python(buffer::Header& header);

// Zeroed memory is a valid PythonSampler. It is too large for a signal handler's stack.
class PythonSampler {
 public:
  enum class Result : std::uint8_t { kNoFrames, kWritten, kNoRoom };

  Result write_frames(const buffer::Header& header, Stream& stream, std::uint64_t ticks);

 private:
  using Memory = MemoryCache<SafeRead, 512>;

  alignas(Memory) std::array<std::byte, sizeof(Memory)> memory_;
  std::array<std::uint64_t, buffer::kLargestPayload / 8> keys_;
  std::array<char, python::kLongestName> function_;
  std::array<char, buffer::kLongestText> file_;
  // A place is described once, and again whenever another has had its slot meanwhile.
  std::array<std::uint64_t, 2048> described_;
};

}  // namespace ringside::host
