#pragma once

#include "abi/ring.h"
#include "probe/paths.h"

namespace ringside::probe {

// Creates this process's ring where its agent will find it or, without an agent, where
// `ringside why` will.
class RingFile {
 public:
  // Null, with errno set, if that is not possible.
  Ring* create(const RingIdentity& identity);

  // A ring that only this process can read, for when create() has failed.
  Ring* create_in_memory(const RingIdentity& identity);

  // The recording that the ring belongs to, if the plugin runs alone; else "".
  const char* own_recording() const { return recording_.data(); }

  // Reserves RCCL's table in a ring that was created for another library.
  bool make_room_for_rccl() const;

  // A ring that could not be mapped inside its recording is copied there when the process exits.
  void deliver(const Ring& ring) const;

 private:
  Ring* create_alone(const RingIdentity& identity);
  Ring* create_in(const PathBuffer& directory, const RingIdentity& identity);

  PathBuffer recording_{};
  PathBuffer path_{};
  // Only for a ring that is to be delivered.
  PathBuffer destination_{};
  PathBuffer temporary_directory_{};
  // The destination is a link to the ring until then.
  bool has_link_ = false;
};

}  // namespace ringside::probe
