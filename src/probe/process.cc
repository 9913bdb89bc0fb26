#include "probe/process.h"

#include <cerrno>
#include <cstdio>
#include <cstdlib>
#include <new>

#include "probe/kept_settings.h"
#include "probe/lifeline.h"
#include "probe/python/watch.h"
#include "probe/ring_file.h"

namespace ringside::probe {

Recorder* current_recorder = nullptr;
Recorder* sole_recorder = nullptr;

namespace {

// Nothing here has a destructor: the library's threads call in until the very end of the process.
struct State {
  pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
  std::uint64_t process_id = 0;
  pid_t pid = 0;
  bool tried = false;
  int open_communicators = 0;
  RingFile file;
  Lifeline lifeline;
};
State state;
alignas(Recorder) std::array<std::byte, sizeof(Recorder)> recorder_storage;

// The child has neither the ring's mapping nor the lifeline's thread. It gets its own if it
// communicates.
void forget_parent() {
  current_recorder = sole_recorder = nullptr;
  new (&state) State();
}

void note_exit(int status, void* /*argument*/) {
  if (current_recorder == nullptr || getpid() != state.pid) return;
  Ring& ring = current_recorder->writer.ring();
  shared::store(ring.status.wait_status, (status & 0xff) << 8);
  shared::store(ring.status.exited, monotonic_now());
  state.file.deliver(ring);
}

void install_handlers() {
  // The library is linked with -z nodelete, so these stay valid after dlclose.
  pthread_atfork(nullptr, nullptr, forget_parent);
  on_exit(note_exit, nullptr);
}

void create_recorder(const LibraryIdentity& library, WithoutFile without_file) {
  RingIdentity identity;
  identity.pid = state.pid;
  identity.process_id = state.process_id;
  identity.pid_namespace = pid_namespace();
  identity.time_namespace = time_namespace();
  identity.started = monotonic_now();
  identity.epoch_offset = epoch_offset();
  identity.host = host_name();
  identity.boot = boot_id();
  identity.library_version = library.version;
  identity.vendor = library.vendor;
  identity.abi = library.abi;
  identity.has_api = identity.is_whole = 1;
  copy_kept_settings(identity.environment);
  Ring* ring = state.file.create(identity);
  if (ring == nullptr) {
    dprintf(STDERR_FILENO, "ringside: process %d is not recorded: cannot create its ring: %s\n",
            state.pid, std::strerror(errno));
    if (without_file == WithoutFile::kUseMemory) ring = state.file.create_in_memory(identity);
  }
  if (ring != nullptr) {
    shared::store(current_recorder, new (recorder_storage.data()) Recorder(*ring, monotonic_now));
    python::start_watching();
  }
}

// The plugin knows more than the API does. A GPU library matters more than MPI, and MPI more than
// Gloo.
void rename_library(RingIdentity& identity, const LibraryIdentity& library) {
  if (identity.abi != 0 || library.vendor == Vendor::kTorch ||
      (library.vendor == Vendor::kMpi && identity.vendor != Vendor::kTorch)) {
    return;
  }
  if (library.vendor == Vendor::kRccl && identity.vendor != Vendor::kRccl &&
      !state.file.make_room_for_rccl()) {
    return;
  }
  shared::store(identity.library_version, library.version);
  shared::store(identity.vendor, library.vendor);
  shared::store(identity.abi, library.abi);
}

}  // namespace

ProcessLock::ProcessLock() : saved_errno_(errno) {
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  pthread_once(&once, install_handlers);
  pthread_mutex_lock(&state.mutex);
  if (state.process_id == 0) {
    state.process_id = random_id();
    state.pid = getpid();
  }
}

ProcessLock::~ProcessLock() {
  pthread_mutex_unlock(&state.mutex);
  errno = saved_errno_;
}

Recorder* attach(const ProcessLock& /*lock*/, const LibraryIdentity& library,
                 WithoutFile without_file) {
  if (!std::exchange(state.tried, true)) create_recorder(library, without_file);
  ++state.open_communicators;
  if (current_recorder == nullptr) return nullptr;
  Ring& ring = current_recorder->writer.ring();
  rename_library(ring.identity, library);
  state.lifeline.hold(ring.status, current_recorder->writer.quick_clock());
  return current_recorder;
}

void detach(const ProcessLock& /*lock*/) {
  if (state.open_communicators > 0 && --state.open_communicators == 0) state.lifeline.release();
}

const char* own_recording() { return state.file.own_recording(); }

std::uint32_t process_tag(const ProcessLock& /*lock*/) { return tag_of(state.process_id); }

}  // namespace ringside::probe
