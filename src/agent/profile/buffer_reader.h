// The agent's side of an event buffer. The job can scribble on one, so nothing in it is trusted.
#pragma once

#include <cstring>
#include <memory>
#include <optional>
#include <vector>

#include "abi/event_buffer.h"
#include "base/files.h"

namespace ringside {

struct BufferRecord {
  buffer::Head head;
  std::uint64_t ticks = 0;
  // The part not yet taken. It is valid until the stream's next record is read.
  std::string_view payload;

  // Returns zeros if the payload is too short.
  template <class Value>
  Value take() {
    Value value{};
    const std::string_view bytes = take_text(sizeof value);
    if (bytes.size() == sizeof value) std::memcpy(&value, bytes.data(), sizeof value);
    return value;
  }

  std::string_view take_text(std::size_t size) {
    const std::string_view text = payload.substr(0, size);
    payload.remove_prefix(text.size());
    return text;
  }
};

class StreamReader {
 public:
  StreamReader(buffer::View view, std::uint32_t first_block) : view_(view), block_(first_block) {}

  // Nothing if the next record is not written yet, or is later than `latest_ticks`.
  std::optional<BufferRecord> next(std::uint64_t latest_ticks);
  bool has_ended() const { return has_ended_; }
  void free_block();

 private:
  buffer::View view_;
  std::uint32_t block_;
  std::size_t word_ = 0;
  std::uint64_t clock_ = 0;
  bool has_ended_ = false;
};

class BufferReader {
 public:
  // Nothing while the file is still being made, or if it is later than `latest_ticks`. The file is
  // unlinked once it is mapped, so that it is freed with its last mapping.
  static std::optional<BufferReader> take_over(const Path& path, std::uint64_t latest_ticks);

  const buffer::Header& header() const { return *view_.header; }
  const buffer::View& view() const { return view_; }
  std::vector<StreamReader> new_streams();
  // For a block that is in no stream. Null if there is no such block.
  const std::uint64_t* block(std::uint32_t index) const;
  void free_block(std::uint32_t index);

 private:
  BufferReader(std::shared_ptr<void> mapping, buffer::View view)
      : mapping_(std::move(mapping)), view_(view) {}

  std::shared_ptr<void> mapping_;
  buffer::View view_;
  std::uint32_t streams_seen_ = 0;
};

}  // namespace ringside
