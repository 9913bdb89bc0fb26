#include "probe/mpi/calls.h"

#include <pthread.h>

#include "base/environment.h"

namespace ringside::probe::mpi {
namespace {

constexpr LibraryIdentity kLibrary{.vendor = Vendor::kMpi};

struct Request {
  // The call's serial is 0 while a persistent request is not started.
  CallSlot call;
  bool is_persistent = false;
};

HandleTable<Communicator, 8192> communicators;
HandleTable<Request, 32768> requests;
HandleTable<std::uint32_t, 4096> creations;
bool is_running = false;
bool needs_lock = false;
pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;

// Locks the recorder if MPI is multithreaded. Never held while the library runs.
class Access {
 public:
  // A forked child has no recorder, and may have a mutex that nobody will unlock.
  Access() : recorder_(shared::load(is_running) ? shared::load(current_recorder) : nullptr) {
    if (recorder_ != nullptr && needs_lock) pthread_mutex_lock(&mutex);
  }
  ~Access() {
    if (recorder_ != nullptr && needs_lock) pthread_mutex_unlock(&mutex);
  }
  Access(const Access&) = delete;
  Access& operator=(const Access&) = delete;

  explicit operator bool() const { return recorder_ != nullptr; }
  Recorder* operator->() const { return recorder_; }
  Recorder& operator*() const { return *recorder_; }

 private:
  Recorder* recorder_;
};

// Before MPI_Init has returned, only the launcher says who takes part.
Rendezvous launcher_rendezvous() {
  constexpr std::array<std::array<const char*, 2>, 3> kRanksAndSizes = {
      {{"OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE"},
       {"PMI_RANK", "PMI_SIZE"},
       {"PMIX_RANK", "SLURM_STEP_NUM_TASKS"}}};
  Rendezvous rendezvous;
  for (const auto& [rank, size] : kRanksAndSizes) {
    if (rendezvous.size > 0 || variable(rank).empty()) continue;
    rendezvous.rank = static_cast<std::int32_t>(std::strtol(variable(rank).data(), nullptr, 10));
    rendezvous.size = static_cast<std::int32_t>(std::strtol(variable(size).data(), nullptr, 10));
  }
  // Only what is sure to be the same on every rank. MPICH's own launcher gives none of these, so
  // its jobs share an id, and are told apart by their order.
  for (const char* name : {"PMIX_NAMESPACE", "PMI_JOBID", "PMI_SPAWNED"}) {
    rendezvous.id = hash_pair(rendezvous.id, 0);
    for (const char letter : variable(name)) rendezvous.id = hash_pair(rendezvous.id, letter);
  }
  return rendezvous;
}

CallSlot describe(Recorder& recorder, const Communicator& communicator,
                  const CallArguments& arguments, const void* caller) {
  CallSlot call = recorder.calls.describe(communicator.recorded, {}, arguments);
  call.site = recorder.sites.here(caller);
  call.on_host = 1;
  return call;
}

// A receive from any source gets its sequence number once the source is known; a probe gets none.
bool has_lane(const CallSlot& call) {
  return call.function != Function::kProbe && (call.function != Function::kRecv || call.peer >= 0);
}

void post(Recorder& recorder, CallSlot& call) {
  call.launched = call.called;
  call.sequence = has_lane(call) ? recorder.calls.count(call) : 0;
  recorder.calls.append(call);
}

void end(Recorder& recorder, std::uint64_t serial, const std::optional<Arrival>& arrival) {
  CallSlot* call = recorder.writer.call(serial);
  if (call == nullptr) return;
  if (arrival && arrival->is_cancelled) {
    // The receive took no message, so the next one gets its sequence number.
    recorder.calls.retract(serial);
  } else if (arrival) {
    shared::store(call->count, arrival->bytes);
    shared::store(call->detail, arrival->tag);
  }
  recorder.calls.end_on_host(*call, arrival && !arrival->is_cancelled ? arrival->source : kAny);
}

}  // namespace

Start begin_start(const char* name, const void* caller) {
  const Rendezvous rendezvous = launcher_rendezvous();
  const ProcessLock lock;
  Recorder* recorder = attach(lock, kLibrary);
  if (recorder == nullptr) return {};
  return {
      recorder->api.begin(ApiAction::kCreate, name, {}, recorder->sites.here(caller), rendezvous),
      rendezvous.id};
}

void end_start(const Start& start, int result, bool is_multithreaded) {
  const ProcessLock lock;
  if (current_recorder != nullptr) current_recorder->api.end(start.serial, result);
  if (result != 0) return detach(lock);
  needs_lock = is_multithreaded;
  shared::store(is_running, true);
}

bool has_started() { return shared::load(is_running); }

const Communicator* find_communicator(std::uint64_t handle) {
  return shared::load(is_running) ? communicators.find(handle) : nullptr;
}

void open_communicator(std::uint64_t handle, const Rendezvous& place, const char* name) {
  const ProcessLock lock;
  if (current_recorder == nullptr) return;
  CommunicatorSlot slot{.id = place.id,
                        .rank = place.rank,
                        .size = place.size,
                        .thread = current_thread(),
                        .reported_by = ReportedBy::kMpi};
  assign_text(slot.name, name);
  Communicator* known = communicators.put(handle, {{}, place});
  if (known == nullptr) {
    shared::claim(current_recorder->writer.ring().status.losses.communicators);
    return;
  }
  known->recorded = current_recorder->calls.open_communicator(slot);
  if (!known->recorded) communicators.erase(*known);
}

void name_communicator(std::uint64_t handle, const char* name) {
  const Communicator* known = find_communicator(handle);
  if (const Access recorder; recorder && known != nullptr) {
    recorder->calls.rename_communicator(known->recorded, name);
  }
}

void close_communicator(std::uint64_t handle) {
  const Communicator* known = find_communicator(handle);
  const ProcessLock lock;
  if (known == nullptr || current_recorder == nullptr) return;
  current_recorder->calls.close_communicator(known->recorded);
  communicators.erase(*known);
}

std::uint32_t count_creation(std::uint64_t kind) {
  const Access exclusive;
  if (std::uint32_t* count = creations.find(kind)) return ++*count;
  creations.put(kind, 0);
  return 0;
}

void close_all() {
  const ProcessLock lock;
  if (!shared::load(is_running) || current_recorder == nullptr) return;
  shared::store(is_running, false);
  Ring& ring = current_recorder->writer.ring();
  const Nanoseconds now = current_recorder->writer.now();
  for (CommunicatorSlot& slot :
       std::span(ring.communicators).first(shared::load(ring.status.communicators))) {
    if (slot.reported_by == ReportedBy::kMpi && shared::load(slot.closed) == 0) {
      shared::store(slot.closed, now);
    }
  }
  detach(lock);
}

[[gnu::hot, gnu::flatten]] Posted begin_blocking(const Communicator& communicator,
                                                 const CallArguments& arguments,
                                                 const void* caller) {
  const Access recorder;
  if (!recorder) return {};
  CallSlot call = describe(*recorder, communicator, arguments, caller);
  call.sequence = has_lane(call) ? recorder->calls.count(call) : 0;
  return {recorder->calls.append_running(call), call.sequence};
}

[[gnu::hot, gnu::flatten]] void finish(std::uint64_t serial) {
  if (const Access recorder; recorder) end(*recorder, serial, std::nullopt);
}

void finish(std::uint64_t serial, const Arrival& arrival) {
  if (const Access recorder; recorder) end(*recorder, serial, arrival);
}

void retract(std::uint64_t serial) {
  if (const Access recorder; recorder) recorder->calls.retract(serial);
}

void stop_waiting(std::uint64_t serial) {
  const Access recorder;
  CallSlot* call = recorder ? recorder->writer.call(serial) : nullptr;
  if (call == nullptr || shared::load(call->kernels_ended) != 0) return;
  shared::store(call->kernels_started, 0);
  shared::store(call->kernel_started, 0);
}

void add_request(std::uint64_t handle, const Communicator& communicator, CallArguments arguments,
                 const void* caller, bool is_persistent) {
  const Access recorder;
  if (!recorder) return;
  // The libraries give one handle to all requests that are complete from the start.
  if (const Request* earlier = requests.find(handle)) {
    end(*recorder, earlier->call.serial, std::nullopt);
  }
  Request request{describe(*recorder, communicator, arguments, caller), is_persistent};
  request.call.nonblocking = 1;
  if (!is_persistent) post(*recorder, request.call);
  if (requests.put(handle, request) == nullptr) end(*recorder, request.call.serial, std::nullopt);
}

void start_request(std::uint64_t handle) {
  const Access recorder;
  Request* request = recorder ? requests.find(handle) : nullptr;
  if (request == nullptr) return;
  request->call.called = recorder->writer.now();
  post(*recorder, request->call);
}

Watched watch_request(std::uint64_t handle, bool blocks) {
  const Access recorder;
  Request* request = recorder ? requests.find(handle) : nullptr;
  if (request == nullptr || request->call.serial == 0) return {};
  CallSlot& call = request->call;
  const std::uint64_t posted = call.serial;
  // The request has outlived its slot in the ring, so it gets a new one.
  if (recorder->writer.call(call.serial) == nullptr) recorder->calls.append(call);
  if (CallSlot* slot = recorder->writer.call(call.serial); blocks && slot != nullptr) {
    recorder->calls.wait_on_host(*slot);
  }
  return {handle, call.serial, call.function == Function::kRecv, posted};
}

std::uint64_t last_serial() {
  const Recorder* recorder = shared::load(current_recorder);
  return recorder != nullptr ? shared::load(recorder->writer.ring().status.calls) : 0;
}

void finish_request(const Watched& request, const std::optional<Arrival>& arrival) {
  const Access recorder;
  if (!recorder || request.serial == 0) return;
  end(*recorder, request.serial, arrival);
  Request* known = requests.find(request.handle);
  if (known == nullptr || known->call.serial != request.serial) return;
  known->call.serial = 0;
  if (!known->is_persistent) requests.erase(*known);
}

void free_request(std::uint64_t handle) {
  const Access recorder;
  const Request* request = recorder ? requests.find(handle) : nullptr;
  if (request == nullptr) return;
  // How much a receive will get is never known now.
  const bool is_receive = request->call.function == Function::kRecv;
  end(*recorder, request->call.serial, is_receive ? std::optional(Arrival()) : std::nullopt);
  requests.erase(*request);
}

void note_api_call(ApiAction action, const char* name, const Communicator* communicator,
                   const void* caller, int result, std::string_view message) {
  const Access recorder;
  if (!recorder) return;
  const Handle recorded = communicator != nullptr ? communicator->recorded : Handle();
  recorder->api.end(recorder->api.begin(action, name, recorded, recorder->sites.here(caller)),
                    result, message);
}

}  // namespace ringside::probe::mpi
