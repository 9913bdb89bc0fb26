#pragma once

#include "probe/host/stream.h"

namespace ringside::host {

// Gives the agent a copy of the calling thread's stack to unwind. Only what has changed is sent, so
// a deep stack costs little more than a shallow one. Zeroed memory is a valid StackCopy.
class StackCopy {
 public:
  // Not in a signal handler. `outermost` is an address in the thread's first frames.
  static void find_bounds(const void* outermost);

  // Of the calling thread's stack, whose innermost frame is at `stack_pointer`. 0 if it lies
  // outside.
  static std::uint64_t read_word(std::uint64_t stack_pointer, std::uint64_t address);

  // Sets the sample's range of stack. False if there was no room.
  bool write(buffer::Sample& sample, Stream& stream, std::uint64_t ticks);

 private:
  bool write_piece(std::uint64_t address, const char* bytes, Stream& stream, std::uint64_t ticks);

  std::array<char, buffer::kStackPieceSize> scratch_;
  std::array<std::uint64_t, buffer::kStackPieceSize / 8> restored_;
  std::array<std::uint64_t, buffer::kStackSlots> hashes_;
};

}  // namespace ringside::host
