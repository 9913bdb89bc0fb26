#pragma once

#include <memory>

#include "abi/ring.h"
#include "base/files.h"
#include "storage/log.h"

namespace ringside {

class MappedRing {
 public:
  // Throws DamagedData or NewerFormat.
  explicit MappedRing(const Path& path);

  const Ring& operator*() const { return *ring_; }
  const Ring* operator->() const { return ring_.get(); }

 private:
  std::shared_ptr<const Ring> ring_;
};

// What to add to our monotonic clock to get that of a process on this machine: 0, unless it is in
// another time namespace.
Nanoseconds clock_shift_to(const RingIdentity& process);

// Lets a drain skip the proxy operations that earlier drains saw finished.
struct ProxyCursor {
  std::uint64_t newest = 0;
  // The serials up to `newest` whose slots may still change, in order.
  std::vector<std::uint64_t> unsettled;
};

// Brings `process` up to date, and may be called again and again. `now` is on the process's clock,
// or kNever if it has ended. What leaves the window is added to `history`, if that is given.
void drain_ring(const Ring& ring, Nanoseconds now, ProcessLog& process,
                ProcessLog* history = nullptr, ProxyCursor* cursor = nullptr);

// Whether so much has been written since the last drain that calls may soon be overwritten.
bool ring_is_filling(const Ring& ring, const ProcessLog& process);

void note_alive(const Ring& ring, Nanoseconds now, StatusRecord& status);

// Records an end that nobody watched, from the ring's own last signs of life.
void note_unwatched_end(const Ring& ring, StatusRecord& status);

// For a ring without an agent to watch its process: drains it and finds out whether the process
// lives. Returns true if it is running on this machine.
bool read_unwatched_ring(const Ring& ring, ProcessLog& process, ProcessLog* history = nullptr);

}  // namespace ringside
