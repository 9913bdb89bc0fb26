#include "probe/mpi/calls.h"

#include <pthread.h>

#include <cstdlib>

#include "base/environment.h"

namespace ringside::probe::mpi {
namespace {

constexpr LibraryIdentity kLibrary{.vendor = Vendor::kMpi};

struct Request {
  // The call's serial is 0 while a persistent request is not started.
  CallSlot call;
  RequestTraits traits;
  std::int32_t first_peer = 0;
};

HandleTable<Communicator, 8192> communicators;
HandleTable<Request, 32768> requests;
HandleTable<std::uint32_t, 4096> creations;
// Of the thread that may poll.
struct RepeatedProbe {
  std::uint64_t communicator = 0;
  // kAny once the probes have differed in it.
  std::int32_t peer = kAny;
  std::int64_t tag = kAny;
  std::uint64_t last_call = 0;
  std::uint64_t serial = 0;
  int misses = 0;
};
RepeatedProbe repeated_probe;
// MPI forbids two threads to wait for one request. The call ends when either returns, and the other
// may never do so. So their wait is also recorded by itself, until all have returned.
struct SharedWait {
  std::uint64_t call = 0;
  std::uint64_t api_call = 0;
  int threads = 0;
};
SharedWait shared_wait;
// MPI_Init's world counts as one.
int sessions = 0;
std::uint32_t worlds_started = 0;
bool is_running = false;
bool needs_lock = false;
pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;

// A forked child has none, and may have a mutex that nobody will unlock.
Recorder* running_recorder() {
  return shared::load(is_running) ? shared::load(current_recorder) : nullptr;
}

// Locks the recorder if MPI is multithreaded. Never held while the library runs.
class Access {
 public:
  Access() : recorder_(running_recorder()), is_locked_(recorder_ != nullptr && needs_lock) {
    if (is_locked_) pthread_mutex_lock(&mutex);
  }
  ~Access() {
    if (is_locked_) pthread_mutex_unlock(&mutex);
  }
  Access(const Access&) = delete;
  Access& operator=(const Access&) = delete;

  explicit operator bool() const { return recorder_ != nullptr; }
  Recorder* operator->() const { return recorder_; }
  Recorder& operator*() const { return *recorder_; }

 private:
  Recorder* recorder_;
  bool is_locked_;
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

CallSlot describe_in_full(Recorder& recorder, const Communicator& communicator,
                          const Call& described, const void* caller) {
  CallSlot call = describe(recorder, communicator, described, caller);
  call.device_started = described.balance;
  call.device_ended = described.uneven ? 1 : 0;
  if (described.is_buffered) call.host_phase = HostPhase::kBuffered;
  return call;
}

// A receive from any source gets its sequence number once the source is known. A call that has no
// partner gets none.
bool has_lane(const CallSlot& call) {
  return call.function != Function::kProbe && !is_passive(call.function) &&
         (call.function != Function::kRecv || call.peer >= 0);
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
    const std::uint64_t size = size_of(shared::load(call->datatype));
    shared::store(call->count, (arrival->bytes + size - 1) / size);
    shared::store(call->detail, arrival->tag);
  }
  recorder.calls.end_on_host(*call, arrival && !arrival->is_cancelled ? arrival->source : kAny);
}

// Apart, so that the usual case saves no registers.
[[gnu::noinline]] void finish_locked(std::uint64_t serial) {
  if (const Access recorder; recorder) end(*recorder, serial, std::nullopt);
}

void join_wait_if_shared(Recorder& recorder, const CallSlot& call) {
  if (shared_wait.call == call.serial) {
    ++shared_wait.threads;
  } else if (shared_wait.call == 0 && call.kernels_started > call.kernels_ended &&
             call.thread != current_thread()) {
    shared_wait = {call.serial,
                   recorder.api.begin(ApiAction::kLocal, "MPI_Wait of two threads", {}, call.site),
                   2};
  }
}

void leave_wait_if_shared(Recorder& recorder, std::uint64_t serial) {
  if (usually(shared_wait.call != serial) || --shared_wait.threads > 0) return;
  recorder.api.end(std::exchange(shared_wait, {}).api_call, 0);
}

// How much a receive will get is never known now.
void give_up(Recorder& recorder, const Request& request) {
  end(recorder, request.call.serial,
      request.traits.has_arrival ? std::optional(Arrival()) : std::nullopt);
  end(recorder, request.traits.companion, std::nullopt);
}

void close(const ProcessLock& /*lock*/, const Communicator& taken) {
  if (current_recorder != nullptr) current_recorder->calls.close_communicator(taken.recorded);
  std::free(taken.sources.list);
  std::free(taken.targets.list);
}

void count_session(const ProcessLock& /*lock*/, bool is_multithreaded) {
  if (is_multithreaded) needs_lock = true;
  if (sessions++ == 0) watch_for_polling();
  shared::store(is_running, true);
}

}  // namespace

void Peers::resize(int size) {
  if (size == count && list != nullptr) return;
  std::free(list);
  list = size > 0 ? static_cast<int*>(std::calloc(size, sizeof(int))) : nullptr;
  count = list != nullptr ? size : 0;
}

Start begin_start(const char* name, const void* caller) {
  Rendezvous rendezvous = launcher_rendezvous();
  rendezvous.id = id_of_job();
  const ProcessLock lock;
  Recorder* recorder = attach(lock, kLibrary);
  if (recorder == nullptr) return {0, worlds_started};
  return {
      recorder->api.begin(ApiAction::kCreate, name, {}, recorder->sites.here(caller), rendezvous),
      worlds_started};
}

bool end_start(const Start& start, int result, bool is_multithreaded) {
  const ProcessLock lock;
  if (current_recorder != nullptr) current_recorder->api.end(start.serial, result);
  if (result != 0 || worlds_started != start.worlds_before) {
    detach(lock);
    return false;
  }
  ++worlds_started;
  count_session(lock, is_multithreaded);
  return true;
}

void begin_session() {
  const ProcessLock lock;
  attach(lock, kLibrary);
  // Threads that each have a session of their own may call at once, at any level of support.
  count_session(lock, true);
}

void end_session() {
  const ProcessLock lock;
  if (sessions == 0) return;
  if (--sessions == 0) {
    shared::store(is_running, false);
    communicators.for_each([&](const Communicator& each) { close(lock, take_out(each)); });
  }
  detach(lock);
}

std::uint64_t id_of_job() {
  static std::uint64_t id = 0;
  // The library, or the program, may change the environment later.
  if (shared::load(id) == 0) shared::store(id, launcher_rendezvous().id);
  return shared::load(id);
}

bool has_started() { return shared::load(is_running); }

Communicator* find_communicator(std::uint64_t handle) {
  return shared::load(is_running) ? communicators.find(handle) : nullptr;
}

void open_communicator(std::uint64_t handle, const Communicator& described, const char* name) {
  // The end of an earlier one with this handle may have been missed.
  close_communicator(handle);
  const Rendezvous& place = described.place;
  const ProcessLock lock;
  if (current_recorder == nullptr) return;
  CommunicatorSlot slot{.id = place.id,
                        .rank = place.rank,
                        .size = place.size,
                        .kind = described.kind,
                        .thread = current_thread(),
                        .reported_by = ReportedBy::kMpi};
  assign_text(slot.name, name);
  Communicator* known =
      communicators.put(handle, {{}, place, described.kind, false, described.peers, {}, {}});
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
  if (const Communicator* known = find_communicator(handle)) close_taken(take_out(*known));
}

Communicator take_out(const Communicator& known) {
  const Communicator taken = known;
  communicators.erase(known);
  return taken;
}

void close_taken(const Communicator& taken) { close(ProcessLock(), taken); }

void put_back(std::uint64_t handle, const Communicator& taken) {
  if (communicators.put(handle, taken) == nullptr) close_taken(taken);
}

std::uint32_t count_creation(std::uint64_t kind) {
  const Access exclusive;
  if (std::uint32_t* count = creations.find(kind)) return ++*count;
  creations.put(kind, 0);
  return 0;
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

Posted begin_in_full(const Communicator& communicator, const Call& described, const void* caller) {
  const Access recorder;
  if (!recorder) return {};
  CallSlot call = describe_in_full(*recorder, communicator, described, caller);
  call.kernel_started = call.called;
  call.kernels_started = 1;
  post(*recorder, call);
  return {call.serial, call.sequence};
}

std::uint64_t begin_nonblocking(const Communicator& communicator, const Call& described,
                                const void* caller) {
  const Access recorder;
  if (!recorder) return 0;
  CallSlot call = describe_in_full(*recorder, communicator, described, caller);
  call.nonblocking = 1;
  post(*recorder, call);
  return call.serial;
}

[[gnu::hot, gnu::flatten]] void finish(std::uint64_t serial) {
  if (rarely(needs_lock)) return finish_locked(serial);
  if (Recorder* recorder = running_recorder()) end(*recorder, serial, std::nullopt);
}

void finish(std::uint64_t serial, const Arrival& arrival) {
  if (const Access recorder; recorder) end(*recorder, serial, arrival);
}

void retract(std::uint64_t serial) {
  if (const Access recorder; recorder) recorder->calls.retract(serial);
}

void stop_waiting(std::uint64_t serial) {
  const Access recorder;
  if (!recorder || serial == 0) return;
  leave_wait_if_shared(*recorder, serial);
  CallSlot* call = recorder->writer.call(serial);
  if (call == nullptr || shared::load(call->kernels_ended) != 0) return;
  shared::store(call->kernels_started, 0);
  shared::store(call->kernel_started, 0);
}

Posted add_request(std::uint64_t handle, const Communicator& communicator, const Call& call,
                   const void* caller, const RequestTraits& traits) {
  const Access recorder;
  if (!recorder) return {};
  // The libraries give one handle to all requests that are complete from the start.
  if (const Request* earlier = requests.find(handle)) give_up(*recorder, *earlier);
  Request request{describe_in_full(*recorder, communicator, call, caller), traits,
                  communicator.peers.first};
  request.call.nonblocking = 1;
  if (!traits.is_persistent) post(*recorder, request.call);
  if (requests.put(handle, request) == nullptr) give_up(*recorder, request);
  return {request.call.serial, request.call.sequence};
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
  const RequestTraits& traits = request->traits;
  for (const std::uint64_t serial : {traits.companion, call.serial}) {
    CallSlot* slot = blocks ? recorder->writer.call(serial) : nullptr;
    if (slot == nullptr) continue;
    if (needs_lock && serial == call.serial) join_wait_if_shared(*recorder, *slot);
    recorder->calls.wait_on_host(*slot);
  }
  return {handle, call.serial, traits.companion, traits.has_arrival, request->first_peer, posted};
}

std::uint64_t last_serial() {
  const Recorder* recorder = shared::load(current_recorder);
  return recorder != nullptr ? shared::load(recorder->writer.ring().status.calls) : 0;
}

void finish_request(const Watched& request, const std::optional<Arrival>& arrival) {
  const Access recorder;
  if (!recorder || request.serial == 0) return;
  leave_wait_if_shared(*recorder, request.serial);
  end(*recorder, request.serial, arrival);
  end(*recorder, request.companion, std::nullopt);
  Request* known = requests.find(request.handle);
  if (known == nullptr || known->call.serial != request.serial) return;
  known->call.serial = known->traits.companion = 0;
  if (!known->traits.is_persistent) requests.erase(*known);
}

void free_request(std::uint64_t handle) {
  const Access recorder;
  const Request* request = recorder ? requests.find(handle) : nullptr;
  if (request == nullptr) return;
  give_up(*recorder, *request);
  requests.erase(*request);
}

void note_probe(const Test& test, const Communicator& communicator, const Call& probe,
                bool has_found, const void* caller) {
  // A loop that also makes other calls is not waiting, and must not fill the ring.
  constexpr int kMissesBeforeRecording = 4;
  if (!may_poll()) return;
  RepeatedProbe& repeated = repeated_probe;
  const bool goes_on = !has_found && communicator.place.id == repeated.communicator &&
                       last_serial() == repeated.last_call;
  // A loop that asks for each source or tag in turn waits for any of them.
  const std::int32_t peer = !goes_on || probe.peer == repeated.peer ? probe.peer : kAny;
  const std::int64_t tag = !goes_on || probe.detail == repeated.tag ? probe.detail : kAny;
  if (!goes_on || peer != repeated.peer || tag != repeated.tag) {
    if (repeated.serial != 0) finish(repeated.serial);
    // What was found says nothing of the next probe.
    repeated = {has_found ? 0 : communicator.place.id, peer, tag, last_serial()};
  } else if (repeated.serial != 0) {
    test.note_miss(repeated.serial);
  } else if (++repeated.misses == kMissesBeforeRecording) {
    Call widened = probe;
    widened.peer = peer;
    widened.detail = tag;
    repeated.last_call = repeated.serial = begin_nonblocking(communicator, widened, caller);
  }
}

std::uint64_t begin_api_call(ApiAction action, const char* name, const Rendezvous& place,
                             const void* caller) {
  const Access recorder;
  if (!recorder) return 0;
  return recorder->api.begin(action, name, {}, recorder->sites.here(caller), place);
}

void end_api_call(std::uint64_t serial, int result) {
  if (const Access recorder; recorder) recorder->api.end(serial, result);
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
