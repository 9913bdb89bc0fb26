#pragma once

#include <atomic>
#include <string_view>

#include "abi/event_buffer.h"
#include "abi/shared_memory.h"

namespace ringside::host {

template <class Value>
std::string_view bytes_of(const Value& value) {
  return {reinterpret_cast<const char*>(&value), sizeof value};
}

// Writes one stream of the event buffer. A zeroed Stream has not begun. It takes no lock, leaves
// errno alone, and makes a system call only when it changes blocks. Each write returns whether
// there was room.
class Stream {
 public:
  // For a record without a payload.
  [[gnu::always_inline]] bool write(buffer::Head head) {
    const Writing writing(*this);
    if (!is_ready(1, head.ticks) && !make_ready(1, head.ticks)) [[unlikely]] {
      return false;
    }
    put(head);
    return true;
  }

  // The same, unless that would take more than a store. It does not count as writing.
  [[gnu::always_inline]] bool try_write(buffer::Head head) {
    if (!is_ready(1, head.ticks)) return false;
    put(head);
    return true;
  }

  // The payload is the parts together, of at most kLargestPayload bytes.
  bool write(buffer::Kind kind, std::uint8_t detail, std::uint64_t ticks, std::string_view first,
             std::string_view second = {}, std::string_view third = {});

  // A traced function may be a signal handler, and must then leave the stream alone.
  bool is_writing() const { return is_writing_; }
  void forget_writer() { is_writing_ = false; }

  bool has_begun() const { return next_ != nullptr; }
  void holds_samples() { holds_samples_ = true; }
  // Nothing may be written after this.
  void end(std::string_view thread_name);

 private:
  struct Writing {
    explicit Writing(Stream& own) : stream(own) {
      stream.is_writing_ = true;
      std::atomic_signal_fence(std::memory_order_seq_cst);
    }
    ~Writing() {
      std::atomic_signal_fence(std::memory_order_seq_cst);
      stream.is_writing_ = false;
    }
    Writing(const Writing&) = delete;
    Writing& operator=(const Writing&) = delete;

    Stream& stream;
  };

  // If a handler leaves by longjmp between the two stores, the stream has no gap.
  [[gnu::always_inline]] void put(buffer::Head head) {
    std::uint64_t* record = next_;
    shared::store(*record, head.packed());
    std::atomic_signal_fence(std::memory_order_seq_cst);
    next_ = record + 1;
  }

  // The comparison is unsigned, so it also fails if `next_` has somehow left the block.
  bool has_room(std::size_t words) const {
    return static_cast<std::size_t>(limit_ - next_) - words < buffer::kBlockWords;
  }
  bool is_ready(std::size_t words, std::uint64_t ticks) const {
    return has_room(words) && (ticks ^ clock_) <= buffer::Head::kTickMask;
  }
  bool make_ready(std::size_t words, std::uint64_t ticks);
  bool change_block();
  void append(buffer::Head head, std::string_view first, std::string_view second = {},
              std::string_view third = {});

  std::uint64_t* next_;
  // Beyond the limit there is always room for a link to another block, or for the last record.
  std::uint64_t* limit_;
  std::uint64_t clock_;
  bool holds_samples_;
  bool is_writing_;
};

}  // namespace ringside::host
