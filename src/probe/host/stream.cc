#include "probe/host/stream.h"

#include "probe/host/host.h"

namespace ringside::host {
namespace {

using buffer::Head;
using buffer::Kind;

constexpr std::size_t kWordsToEnd = 3;
constexpr std::size_t kWordsOfClock = 2;

}  // namespace

void Stream::append(Head head, std::string_view first, std::string_view second,
                    std::string_view third) {
  std::uint64_t* record = next_;
  char* payload = reinterpret_cast<char*>(record + 1);
  for (const std::string_view part : {first, second, third}) {
    payload += part.copy(payload, part.size());
    head.size += part.size();
  }
  next_ = record + head.words();
  shared::store(*record, head.packed());
}

bool Stream::change_block() {
  std::uint32_t index = 0;
  const int saved_errno = errno;
  std::uint64_t* block = own_buffer() != nullptr ? take_block(index) : nullptr;
  errno = saved_errno;
  if (block == nullptr) return false;
  std::uint64_t* link = next_;
  next_ = block;
  limit_ = block + buffer::kBlockWords - kWordsToEnd;
  if (link != nullptr) {
    shared::store(*link, Head{.kind = Kind::kNextBlock, .ticks = index}.packed());
    return true;
  }
  append({Kind::kThread, holds_samples_},
         bytes_of(buffer::ThreadIdentity{pthread_self(), syscall(SYS_gettid), processor::ticks()}));
  announce_stream(index);
  return true;
}

bool Stream::make_ready(std::size_t words, std::uint64_t ticks) {
  if (!has_room(words + kWordsOfClock) && !change_block()) return false;
  if (clock_ == 0 || (ticks ^ clock_) > Head::kTickMask) append({Kind::kClock}, bytes_of(ticks));
  clock_ = ticks;
  return true;
}

bool Stream::write(Kind kind, std::uint8_t detail, std::uint64_t ticks, std::string_view first,
                   std::string_view second, std::string_view third) {
  const std::size_t words = 1 + (first.size() + second.size() + third.size() + 7) / 8;
  const Writing writing(*this);
  if (!is_ready(words, ticks) && !make_ready(words, ticks)) return false;
  append({kind, detail, 0, ticks}, first, second, third);
  return true;
}

void Stream::end(std::string_view thread_name) {
  if (next_ == nullptr) return;
  const Writing writing(*this);
  const std::uint64_t now = processor::ticks();
  if (!is_ready(0, now)) make_ready(0, now);
  append({Kind::kThreadEnd, 0, 0, now}, thread_name.substr(0, (kWordsToEnd - 1) * 8));
}

}  // namespace ringside::host
