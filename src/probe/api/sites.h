#pragma once

#include <span>

#include "abi/api_slots.h"
#include "base/python_frames.h"
#include "probe/api/handle_table.h"

namespace ringside::probe {

inline constinit thread_local bool is_autograd_thread = false;

// Numbers the places where the program calls the library. Only the first call from a place makes
// system calls.
class Sites {
 public:
  explicit Sites(ApiSlots& slots);

  // The calling thread's Python frames if it has any, since their native caller is only a binding;
  // or else the return address. 0 if there is neither, or no room.
  std::uint16_t here(const void* return_address);
  // For Python only. It leaves half of the table to the calls of the library.
  std::uint16_t here_if_room() {
    return shared::load(slots_.sites_taken) < ApiSlots::kSites / 2 ? here(nullptr) : 0;
  }
  // This thread begins a backward pass. Autograd's threads take its site where they have none of
  // the user's frames.
  void note_backward() { shared::store(backward_site_, here(nullptr)); }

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
  std::uint16_t backward_site_ = 0;
  HandleTable<std::uint16_t, 2 * ApiSlots::kSites> ids_;
  // By site: it has a frame in the user's own code.
  std::array<bool, ApiSlots::kSites> reaches_user_{};
  HandleTable<bool, 1024> is_users_file_;
};

}  // namespace ringside::probe
