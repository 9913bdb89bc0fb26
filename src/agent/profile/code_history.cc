#include "agent/profile/code_history.h"

#include <fmt/format.h>

#include "base/files.h"

namespace ringside {

void CodeHistory::add_copy(std::uint64_t ticks, std::string_view map) {
  copies_.emplace(ticks, AddressSpace(pid_, map, modules_));
  latest_ = copies_.rbegin()->second;
  is_stale_ = true;
}

bool CodeHistory::read_own_map() {
  // Reading holds up the process's own mmap calls, and a damaged stack asks for it again and again.
  constexpr int kRestPerReading = 10;
  const Nanoseconds began = monotonic_now();
  if (!std::exchange(is_stale_, false) && began < next_reading_) return false;
  const std::string map = read_text(fmt::format("/proc/{}/maps", pid_));
  const bool is_own = map.find(buffer_name_) != std::string::npos;
  was_replaced_ = !is_own && !map.empty();
  if (is_own) latest_ = AddressSpace(pid_, map, modules_);
  next_reading_ = began + kRestPerReading * (monotonic_now() - began);
  return is_own;
}

AddressSpace& CodeHistory::space_at(std::uint64_t ticks) {
  if (const auto copy = copies_.lower_bound(ticks); copy != copies_.end()) return copy->second;
  if (is_stale_) read_own_map();
  return latest_;
}

std::optional<CodeAddress> CodeHistory::find_at(std::uint64_t ticks, std::uint64_t address) {
  if (const std::optional<CodeAddress> code = space_at(ticks).find(address)) return code;
  // It may be in a library that has just been loaded.
  is_stale_ = true;
  return space_at(ticks).find(address);
}

NativeStack CodeHistory::unwind_at(std::uint64_t ticks, const ThreadState& thread,
                                   const ReadWord& read) {
  AddressSpace& space = space_at(ticks);
  NativeStack stack = unwind(thread, space, read);
  if (stack.left_known_code && &space == &latest_ && read_own_map()) {
    return unwind(thread, latest_, read);
  }
  return stack;
}

}  // namespace ringside
