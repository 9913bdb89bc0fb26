// Caches memory that takes a system call to read. The probe uses this in a signal handler.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <cstring>

namespace ringside {

// `fetch(address, destination, size)` says whether it could read all of a line. A line is no larger
// than a page, so it is mapped either whole or not at all.
template <class Fetch, std::size_t LineSize>
class MemoryCache {
 public:
  explicit MemoryCache(Fetch fetch) : fetch_(fetch) {}

  bool read(std::uint64_t address, void* destination, std::size_t size) {
    auto* out = static_cast<char*>(destination);
    while (size > 0) {
      const std::size_t offset = address % LineSize;
      const std::size_t part = std::min(size, LineSize - offset);
      const char* line = find_line(address - offset);
      if (line == nullptr) return false;
      std::memcpy(out, line + offset, part);
      out += part;
      address += part;
      size -= part;
    }
    return true;
  }

  void clear() { addresses_ = {}; }

 private:
  static constexpr std::size_t kLines = 8;

  const char* find_line(std::uint64_t address) {
    if (address == 0) return nullptr;
    for (std::size_t index = 0; index < kLines; ++index) {
      if (addresses_[index] == address) return lines_[index].data();
    }
    oldest_ = (oldest_ + 1) % kLines;
    const bool fetched = fetch_(address, lines_[oldest_].data(), LineSize);
    addresses_[oldest_] = fetched ? address : 0;
    return fetched ? lines_[oldest_].data() : nullptr;
  }

  Fetch fetch_;
  std::size_t oldest_ = 0;
  std::array<std::uint64_t, kLines> addresses_{};
  std::array<std::array<char, LineSize>, kLines> lines_;
};

}  // namespace ringside
