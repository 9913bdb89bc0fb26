// The content of a segment: what changed in an agent's tables. docs/recording.md has the layout.
#pragma once

#include <string>
#include <string_view>

#include "base/machine.h"
#include "storage/log.h"

namespace ringside {

// Encodes the changes from `before` to `after`. If `before` is empty, that is a full copy.
std::string encode_changes(const AgentLog& before, const AgentLog& after);

// The memory that decoding a file may still take. A kilobyte of zeros, compressed, can stand for
// gigabytes of rows, whereas real rows have timestamps, which limit how well they compress.
class Allowance {
 public:
  static constexpr std::size_t kForAnyFile = 256 * kMebibyte;
  static constexpr std::size_t kPerByteStored = 1024;

  explicit Allowance(std::size_t stored = 0) { earn(stored); }

  // Adds the share of one more segment, given its size in the file.
  void earn(std::size_t stored) { left_ += kPerByteStored * stored; }
  // Call this before allocating. Throws DamagedData.
  void spend(std::size_t bytes);

 private:
  std::size_t left_ = kForAnyFile;
};

// Skips tables and columns that it does not know. Throws DamagedData.
void apply_changes(std::string_view changes, AgentLog& log, Allowance& allowance);
// For changes that were never compressed.
void apply_changes(std::string_view changes, AgentLog& log);

std::string encode_batch(const ProfileBatch& batch);
ProfileBatch decode_batch(std::string_view content, Allowance& allowance);

}  // namespace ringside
