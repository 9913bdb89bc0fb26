#pragma once

#include <span>

#include "abi/api_slots.h"
#include "base/python_frames.h"
#include "probe/api/handle_table.h"

namespace ringside::probe {

// Numbers the places where the program calls the library. Only the first call from a place makes
// system calls.
class Sites {
 public:
  explicit Sites(ApiSlots& slots);

  // The calling thread's Python frames if it has any, since their native caller is only a binding;
  // or else the return address. 0 if there is neither, or no room.
  std::uint16_t here(const void* return_address);

 private:
  // 0 if the thread has no frames.
  std::uint16_t site_in_python(std::uint64_t state);
  std::uint16_t with_users_frame(std::uint64_t state, const python::Frame& innermost,
                                 std::uint16_t site);
  std::uint16_t add_python_site(std::uint64_t key, std::span<const python::Frame> frames);
  std::uint16_t add_native_site(std::uint64_t key);
  std::uint16_t python_site(std::span<const python::Frame> frames);
  std::uint16_t native_site(const void* return_address);
  bool is_full() const { return shared::load(slots_.sites_taken) >= ApiSlots::kSites; }
  std::uint16_t add(std::uint64_t key, SiteSlot site);

  ApiSlots& slots_;
  const python::Layout* python_;
  HandleTable<std::uint16_t, 2 * ApiSlots::kSites> ids_;
  // By site: it has a frame in the user's own code.
  std::array<bool, ApiSlots::kSites> reaches_user_{};
  HandleTable<bool, 1024> is_users_file_;
};

}  // namespace ringside::probe
