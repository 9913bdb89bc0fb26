#include "probe/host/stack_copy.h"

#include "base/machine.h"
#include "probe/host/calls.h"
#include "probe/host/python.h"

namespace ringside::host {
namespace {

using buffer::kStackPieceSize;

// A function that is returning has saved registers just below its stack pointer.
constexpr std::uint64_t kRedZone = 128;

// Within these bounds, everything above the stack pointer is mapped. A forked child keeps them.
struct StackBounds {
  std::uint64_t low;
  std::uint64_t high;
};
[[gnu::tls_model("initial-exec")]] constinit thread_local StackBounds stack_bounds{};

// Folded 128-bit products in four independent chains, which keep up with the cache. A product
// vanishes if a factor is 0, so each chain also keeps its own past.
std::uint64_t hash_piece(std::uint64_t address, const char* bytes) {
  constexpr std::uint64_t kMask = 0x9e3779b97f4a7c15;
  __extension__ using Wide = unsigned __int128;
  std::array<std::uint64_t, 4> chains = {address ^ kMask, kMask * 3, kMask * 5, kMask * 7};
  for (const char* end = bytes + kStackPieceSize; bytes != end;) {
#pragma GCC unroll 4
    for (std::uint64_t& chain : chains) {
      std::array<std::uint64_t, 2> words{};
      std::memcpy(words.data(), bytes, sizeof words);
      bytes += sizeof words;
      const Wide product = static_cast<Wide>(words[0] ^ chain) * (words[1] ^ kMask);
      chain += static_cast<std::uint64_t>(product) ^ static_cast<std::uint64_t>(product >> 64);
    }
  }
  return chains[0] + 3 * chains[1] + 5 * chains[2] + 7 * chains[3];
}

}  // namespace

void StackCopy::find_bounds(const void* outermost) {
  // Room for the C library's own first frames, without the thread-local storage above them.
  constexpr std::uint64_t kAboveOutermost = 1024;
  // Without a limit, the main stack is said to reach down to the heap. Linux keeps this much free.
  constexpr std::uint64_t kSurelyStack = 128 * kMebibyte;
  pthread_attr_t attributes;
  if (pthread_getattr_np(pthread_self(), &attributes) != 0) return;
  void* base = nullptr;
  std::size_t size = 0;
  pthread_attr_getstack(&attributes, &base, &size);
  pthread_attr_destroy(&attributes);
  const std::uint64_t top = reinterpret_cast<std::uintptr_t>(base) + size;
  stack_bounds = {top - std::min<std::uint64_t>(size, kSurelyStack),
                  std::min(top, reinterpret_cast<std::uintptr_t>(outermost) + kAboveOutermost)};
}

std::uint64_t StackCopy::read_word(std::uint64_t stack_pointer, std::uint64_t address) {
  const bool is_mapped = stack_pointer >= stack_bounds.low + kRedZone &&
                         address >= stack_pointer - kRedZone && address < stack_bounds.high &&
                         address % sizeof address == 0;
  return is_mapped ? *reinterpret_cast<const shared::Word*>(address) : 0;
}

bool StackCopy::write_piece(std::uint64_t address, const char* bytes, Stream& stream,
                            std::uint64_t ticks) {
  const std::uint64_t hash = hash_piece(address, bytes);
  std::uint64_t& sent = hashes_[buffer::stack_slot(address)];
  if (sent == hash) return true;
  if (const probe::SampleRestorer* patched = sample_restorer()) {
    std::memcpy(restored_.data(), bytes, kStackPieceSize);
    patched->stack(restored_);
    bytes = reinterpret_cast<const char*>(restored_.data());
  }
  if (!stream.write(buffer::Kind::kStackPiece, 0, ticks, bytes_of(address),
                    {bytes, kStackPieceSize})) {
    return false;
  }
  sent = hash;
  return true;
}

bool StackCopy::write(buffer::Sample& sample, Stream& stream, std::uint64_t ticks) {
  constexpr std::uint64_t kSmallestPage = 4096;
  constexpr std::uint64_t kMostOfUnknownStack = 16384;
  if (const probe::SampleRestorer* patched = sample_restorer()) patched->registers(sample);
  const std::uint64_t pointer = sample.registers[processor::kStackPointer];
  const std::uint64_t begin = std::max((pointer - kRedZone) / kStackPieceSize * kStackPieceSize,
                                       pointer / kSmallestPage * kSmallestPage);
  // Any other stack is a fiber's or a signal handler's, and may end anywhere.
  const bool is_own = pointer >= stack_bounds.low && pointer < stack_bounds.high;
  const std::uint64_t end =
      is_own ? std::min(stack_bounds.high, begin + buffer::kStackSlots * kStackPieceSize)
             : begin + (settings().can_read_memory ? kMostOfUnknownStack : 0);
  const SafeRead safe_read{is_own ? 0 : getpid()};
  sample.stack_begin = begin;
  for (sample.stack_end = begin; sample.stack_end < end; sample.stack_end += kStackPieceSize) {
    const std::uint64_t address = sample.stack_end;
    if (!is_own && !safe_read(address, scratch_.data(), scratch_.size())) break;
    if (!write_piece(address, is_own ? reinterpret_cast<const char*>(address) : scratch_.data(),
                     stream, ticks)) {
      return false;
    }
  }
  return true;
}

}  // namespace ringside::host
