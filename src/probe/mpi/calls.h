// Records MPI's communicators, calls and requests, whichever library they are of. A handle is its
// bits. It locks only in a program that may call MPI from several threads at once.
#pragma once

#include <optional>

#include "probe/mpi/polling.h"
#include "probe/process.h"

namespace ringside::probe::mpi {

inline constexpr int kAny = -1;

// Members of a communicator, by their numbers: those in `list`, or else a run from `first`.
struct Peers {
  std::int32_t first = 0;
  std::int32_t count = 0;
  int* list = nullptr;

  int operator[](int index) const { return list != nullptr ? list[index] : first + index; }
  // Makes it a list, which its communicator frees. It is left empty if memory has run out.
  void resize(int size);
};

// Or a window, a file or a persistent collective.
struct Communicator {
  Handle recorded;
  Rendezvous place;
  CommunicatorKind kind = CommunicatorKind::kPlain;
  bool knows_neighbours = false;
  // The members that the program's ranks stand for: all, or an intercommunicator's remote group.
  Peers peers;
  // Its neighbours in a topology, or a window's origins and targets in the current epochs.
  Peers sources;
  Peers targets;

  bool is_inter() const { return kind == CommunicatorKind::kInter; }
};

struct Call : CallArguments {
  // Of an uneven call (base/types/digest.h).
  std::uint64_t balance = 0;
  bool is_buffered = false;
};

struct Arrival {
  std::int32_t source = kAny;
  std::int32_t tag = kAny;
  std::uint64_t bytes = 0;
  bool is_cancelled = false;
};

// Spans MPI_Init.
struct Start {
  std::uint64_t serial = 0;
  std::uint32_t worlds_before = 0;
};
Start begin_start(const char* name, const void* caller);
// False if the call has failed, or was only passed on to another library that has hooks.
bool end_start(const Start& start, int result, bool is_multithreaded);
void begin_session();
// At the end of MPI_Init's world or of a session. The last of them closes all communicators.
void end_session();
bool has_started();
// The ranks agree on it without a message.
std::uint64_t id_of_job();

Communicator* find_communicator(std::uint64_t handle);
// Takes all but `recorded` and the lists from `described`.
void open_communicator(std::uint64_t handle, const Communicator& described, const char* name);
void name_communicator(std::uint64_t handle, const char* name);
void close_communicator(std::uint64_t handle);
// For one whose handle the library frees during its last call, and may give to another thread. It
// is out of the table until it is closed or put back.
Communicator take_out(const Communicator& known);
void close_taken(const Communicator& taken);
void put_back(std::uint64_t handle, const Communicator& taken);
// How many communicators of this kind the process has made before.
std::uint32_t count_creation(std::uint64_t kind);

// A call is known by its serial, and 0 is a call that is not recorded.
struct Posted {
  std::uint64_t serial = 0;
  std::uint64_t sequence = 0;
};
Posted begin_blocking(const Communicator& communicator, const CallArguments& arguments,
                      const void* caller);
// The same, but slower, and with what a Call adds to its arguments.
Posted begin_in_full(const Communicator& communicator, const Call& call, const void* caller);
// For a call that no thread waits for yet. Returns its serial.
std::uint64_t begin_nonblocking(const Communicator& communicator, const Call& call,
                                const void* caller);
void finish(std::uint64_t serial);
void finish(std::uint64_t serial, const Arrival& arrival);
// The call must be the last of its series.
void retract(std::uint64_t serial);
void stop_waiting(std::uint64_t serial);

struct RequestTraits {
  bool is_persistent = false;
  // Its status says what has arrived.
  bool has_arrival = false;
  // Another call, which is waited for and ends with the request's next one.
  std::uint64_t companion = 0;
};
Posted add_request(std::uint64_t handle, const Communicator& communicator, const Call& call,
                   const void* caller, const RequestTraits& traits);
void start_request(std::uint64_t handle);
// A request, as copied before a wait or test, in which the library may free and reuse its handle.
struct Watched {
  std::uint64_t handle = 0;
  std::uint64_t serial = 0;
  std::uint64_t companion = 0;
  bool has_arrival = false;
  // What to add to a status's source.
  std::int32_t first_peer = 0;
  // The serial at the time of posting. `serial` changes if the request outlives its slot.
  std::uint64_t posted = 0;
};
Watched watch_request(std::uint64_t handle, bool blocks);
std::uint64_t last_serial();
void finish_request(const Watched& request, const std::optional<Arrival>& arrival);
void free_request(std::uint64_t handle);

// A probe that does not block is recorded only once the program repeats it in vain.
void note_probe(const Test& test, const Communicator& communicator, const Call& probe,
                bool has_found, const void* caller);

// Spans a blocking call that is on no communicator. Returns the serial for end_api_call().
std::uint64_t begin_api_call(ApiAction action, const char* name, const Rendezvous& place,
                             const void* caller);
void end_api_call(std::uint64_t serial, int result);

void note_api_call(ApiAction action, const char* name, const Communicator* communicator,
                   const void* caller, int result, std::string_view message);

}  // namespace ringside::probe::mpi
