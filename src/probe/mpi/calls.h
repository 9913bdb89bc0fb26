// Records MPI's communicators, calls and requests, whichever library they are of. A handle is its
// bits. It locks only in a program that may call MPI from several threads at once.
#pragma once

#include <optional>

#include "probe/process.h"

namespace ringside::probe::mpi {

inline constexpr int kAny = -1;

struct Communicator {
  Handle recorded;
  Rendezvous place;
};

struct Arrival {
  std::int32_t source = kAny;
  std::int32_t tag = kAny;
  std::uint64_t bytes = 0;
  bool is_cancelled = false;
};

// Spans MPI_Init. `world` is the id of MPI_COMM_WORLD, which ranks agree on without a message.
struct Start {
  std::uint64_t serial = 0;
  std::uint64_t world = 0;
};
Start begin_start(const char* name, const void* caller);
void end_start(const Start& start, int result, bool is_multithreaded);
bool has_started();

const Communicator* find_communicator(std::uint64_t handle);
void open_communicator(std::uint64_t handle, const Rendezvous& place, const char* name);
void name_communicator(std::uint64_t handle, const char* name);
void close_communicator(std::uint64_t handle);
// How many communicators of this kind the process has made before.
std::uint32_t count_creation(std::uint64_t kind);
void close_all();

// A call is known by its serial, and 0 is a call that is not recorded.
struct Posted {
  std::uint64_t serial = 0;
  std::uint64_t sequence = 0;
};
Posted begin_blocking(const Communicator& communicator, const CallArguments& arguments,
                      const void* caller);
void finish(std::uint64_t serial);
void finish(std::uint64_t serial, const Arrival& arrival);
// The call must be the last of its series.
void retract(std::uint64_t serial);
void stop_waiting(std::uint64_t serial);

void add_request(std::uint64_t handle, const Communicator& communicator, CallArguments arguments,
                 const void* caller, bool is_persistent);
void start_request(std::uint64_t handle);
// A request, as copied before a wait or test, in which the library may free and reuse its handle.
struct Watched {
  std::uint64_t handle = 0;
  std::uint64_t serial = 0;
  bool is_receive = false;
  // The serial at the time of posting. `serial` changes if the request outlives its slot.
  std::uint64_t posted = 0;
};
Watched watch_request(std::uint64_t handle, bool blocks);
std::uint64_t last_serial();
void finish_request(const Watched& request, const std::optional<Arrival>& arrival);
void free_request(std::uint64_t handle);

void note_api_call(ApiAction action, const char* name, const Communicator* communicator,
                   const void* caller, int result, std::string_view message);

}  // namespace ringside::probe::mpi
