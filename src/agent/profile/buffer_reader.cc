#include "agent/profile/buffer_reader.h"

#include <fcntl.h>
#include <sys/mman.h>

#include "abi/shared_memory.h"

namespace ringside {

void StreamReader::free_block() {
  std::memset(view_.block(block_), 0, buffer::kBlockSize);
  shared::store(view_.states()[block_], buffer::BlockState::kFree);
}

std::optional<BufferRecord> StreamReader::next(std::uint64_t latest_ticks) {
  using buffer::Kind;
  while (!has_ended_ && word_ < buffer::kBlockWords) {
    const std::uint64_t* words = view_.block(block_) + word_;
    const buffer::Head head = buffer::Head::unpack(shared::load(*words));
    if (head.kind == Kind{} || word_ + head.words() > buffer::kBlockWords) break;
    if (head.kind == Kind::kNextBlock) {
      if (head.ticks >= std::min(shared::load(view_.header->blocks_used), view_.blocks)) break;
      free_block();
      block_ = static_cast<std::uint32_t>(head.ticks);
      word_ = 0;
      continue;
    }
    BufferRecord record{head,
                        (clock_ & ~buffer::Head::kTickMask) | head.ticks,
                        {reinterpret_cast<const char*>(words + 1), head.payload_size()}};
    if (head.kind != Kind::kClock && record.ticks > latest_ticks) break;
    word_ += head.words();
    has_ended_ = head.kind == Kind::kThreadEnd;
    if (head.kind != Kind::kClock) return record;
    clock_ = record.take<std::uint64_t>();
  }
  return std::nullopt;
}

std::optional<BufferReader> BufferReader::take_over(const Path& path, std::uint64_t latest_ticks) {
  const Descriptor file(open(path.c_str(), O_RDWR | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK));
  const off_t size = lseek(file.get(), 0, SEEK_END);
  if (size < static_cast<off_t>(buffer::kBlockSize)) return std::nullopt;
  void* memory = mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_SHARED, file.get(), 0);
  if (memory == MAP_FAILED) return std::nullopt;
  std::shared_ptr<void> mapping(memory, [size](void* mapped) { munmap(mapped, size); });
  auto* header = static_cast<buffer::Header*>(memory);
  if (shared::load(header->magic) != buffer::kMagic || header->started_ticks > latest_ticks) {
    return std::nullopt;
  }
  const buffer::View view{header, header->blocks};
  if (buffer::file_size(view.blocks) != static_cast<std::size_t>(size)) return std::nullopt;
  unlink(path.c_str());
  return BufferReader(std::move(mapping), view);
}

const std::uint64_t* BufferReader::block(std::uint32_t index) const {
  return index < std::min(shared::load(view_.header->blocks_used), view_.blocks)
             ? view_.block(index)
             : nullptr;
}

void BufferReader::free_block(std::uint32_t index) {
  if (block(index) != nullptr) StreamReader(view_, index).free_block();
}

std::vector<StreamReader> BufferReader::new_streams() {
  std::vector<StreamReader> streams;
  const std::uint32_t started = shared::load(view_.header->streams_started);
  if (std::exchange(streams_seen_, started) == started) return streams;
  const std::uint32_t used = std::min(shared::load(view_.header->blocks_used), view_.blocks);
  for (std::uint32_t block = 0; block < used; ++block) {
    if (shared::load(view_.states()[block]) != buffer::BlockState::kFirstOfStream) continue;
    shared::store(view_.states()[block], buffer::BlockState::kTaken);
    streams.emplace_back(view_, block);
  }
  return streams;
}

}  // namespace ringside
