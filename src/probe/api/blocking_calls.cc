#include "probe/api/blocking_calls.h"

#include "probe/api/group_name.h"
#include "probe/api/thread_state.h"
#include "probe/nccl/library.h"
#include "probe/stream/poller.h"

namespace ringside::probe {
namespace {

using BlockingKind = BlockingCall::Kind;

constexpr int kAbortedMeanwhile = -1;
constexpr int kNoColor = -1;

bool creates(BlockingKind kind) { return kind <= BlockingKind::kGrow; }
bool frees(BlockingKind kind) {
  return kind == BlockingKind::kDestroy || kind == BlockingKind::kAbort;
}

ApiAction action_of(BlockingKind kind) {
  switch (kind) {
    case BlockingKind::kFinalize: return ApiAction::kFinalize;
    case BlockingKind::kDestroy: return ApiAction::kDestroy;
    case BlockingKind::kAbort:
    case BlockingKind::kRevoke: return ApiAction::kAbort;
    case BlockingKind::kCollective: return ApiAction::kCollective;
    case BlockingKind::kLocal: return ApiAction::kLocal;
    default: return ApiAction::kCreate;
  }
}

std::uint64_t hash_unique_id(const void* unique_id) {
  std::array<std::uint64_t, 16> words{};
  if (unique_id != nullptr) std::memcpy(words.data(), unique_id, sizeof words);
  std::uint64_t hash = 0;
  for (const std::uint64_t word : words) hash = hash_pair(hash, word);
  return hash;
}

Rendezvous next_rendezvous_of(KnownCommunicator& known) {
  return {hash_pair(known.place.id, ++known.rendezvous_count), known.place.rank, known.place.size};
}

// Excluded ranks do not call ncclCommShrink, so it must not advance the parent's count.
Rendezvous shrink_rendezvous(const KnownCommunicator& parent, std::span<const int> excluded) {
  Rendezvous rendezvous{hash_pair(parent.place.id, ~std::uint64_t{parent.rendezvous_count}),
                        parent.place.rank, parent.place.size - static_cast<int>(excluded.size())};
  for (const int rank : excluded) {
    rendezvous.id += scramble(rank + 1);
    rendezvous.rank -= rank < parent.place.rank ? 1 : 0;
  }
  return rendezvous;
}

// Returns who must join the call, and fills in what is known of the communicator that it creates.
Rendezvous rendezvous_of(const BlockingCall& call, KnownCommunicator* known, Rendezvous& created) {
  if (call.kind == BlockingKind::kInitRank) {
    return created = {hash_unique_id(call.unique_id), call.rank, call.size};
  }
  if (call.kind == BlockingKind::kGrow) {
    // Old and new ranks share no argument but the size.
    return created = {scramble(call.size), known != nullptr ? known->place.rank : call.rank,
                      call.size};
  }
  if (creates(call.kind)) created = {random_id(), 0, call.size};
  if (known == nullptr) return {};
  if (call.kind == BlockingKind::kShrink) return created = shrink_rendezvous(*known, call.excluded);
  if (call.kind != BlockingKind::kSplit && call.kind != BlockingKind::kCollective) return {};
  const Rendezvous rendezvous = next_rendezvous_of(*known);
  created.id = hash_pair(rendezvous.id, call.color);
  return rendezvous;
}

void end_api_call(Recorder& recorder, std::uint64_t serial, const void* in_library, int result) {
  if (result == 0 || result == kInProgress) return recorder.api.end(serial, 0);
  if (result == kAbortedMeanwhile) {
    return recorder.api.end(serial, result, "up, as the program aborted it");
  }
  constexpr std::array kErrors = {
      "an unknown error",    "ncclUnhandledCudaError", "ncclSystemError", "ncclInternalError",
      "ncclInvalidArgument", "ncclInvalidUsage",       "ncclRemoteError", "",
      "ncclTimeout"};
  auto* last_error = Module::containing(in_library).find<const char*(void*)>("ncclGetLastError");
  const char* warning = last_error != nullptr ? last_error(nullptr) : "";
  decltype(ApiSlot::message) message{};
  std::snprintf(message.data(), message.size(), "%s%s%.240s", entry_for(kErrors, result),
                *warning != '\0' ? ": " : "", warning);
  recorder.api.end(serial, result, text_of(message));
}

void end_blocking_call(std::uint64_t serial, const void* in_library, int result) {
  if (Recorder* recorder = shared::load(current_recorder)) {
    end_api_call(*recorder, serial, in_library, result);
  }
  const ProcessLock lock;
  detach(lock);
}

OpenCall begin(const Hook& hook, const BlockingCall& call) {
  OpenCall open{.kind = call.kind,
                .in_library = hook.real,
                .communicator = call.communicator,
                .created = call.created,
                .expects_child =
                    creates(call.kind) && call.communicator != nullptr && call.color != kNoColor};
  const bool cuts_short = call.kind == BlockingKind::kAbort || call.kind == BlockingKind::kRevoke;
  // A communicator that is being aborted may not be ready, and must not be queried.
  KnownCommunicator* known = cuts_short || frees(call.kind)
                                 ? find_communicator(call.communicator)
                                 : find_or_adopt(call.communicator, hook.real);
  if (known != nullptr) {
    if (cuts_short) note_abort(*known);
    if (!cuts_short) end_launch(*known, false);
    const bool is_given_up = cuts_short || (frees(call.kind) && !known->is_ready);
    settle(*known, call.communicator, hook.real, is_given_up ? kAbortedMeanwhile : 0);
    if (!cuts_short) wait_for_watchdog(*known);
    known->is_closing = frees(call.kind);
    if (known->is_closing) open.closed = *known;
  }
  const Rendezvous rendezvous = rendezvous_of(call, known, open.place);
  // identify_library takes the loader's lock, which must not be waited for under ours.
  open.library = known != nullptr ? known->library : nccl::identify_library(hook.real, 0);
  // When PyTorch splits a communicator, the group that it has used last may be the parent.
  const char* group =
      call.kind == BlockingKind::kInitRank ? group_name_of_call(hook.return_address) : nullptr;
  const ProcessLock lock;
  if (Recorder* recorder = attach(lock, open.library)) {
    recorder->calls.keep_reductions();
    const bool has_graphs = call.kind != BlockingKind::kRevoke && known != nullptr &&
                            known->marker != nullptr && known->marker->has_graphs();
    open.serial = recorder->api.begin(
        action_of(call.kind), hook.name, known != nullptr ? known->recorded : Handle(),
        recorder->sites.here(hook.return_address), rendezvous, has_graphs);
    if (group != nullptr) recorder->api.set_message(open.serial, group);
  }
  return open;
}

// Runs when the call itself has returned, though its group may not have.
void take_handle(OpenCall& call, bool is_grouped, int result) {
  if (call.communicator != nullptr) return;
  void** created = std::exchange(call.created, nullptr);
  if (created == nullptr || (result != 0 && result != kInProgress)) return;
  if (call.kind != BlockingKind::kInitAll) {
    call.new_communicator = *created;
  } else if (!is_grouped) {
    const Rendezvous& all = call.place;
    for (int rank = 0; rank < all.size; ++rank) {
      adopt_communicator(created[rank], {all.id, rank, all.size}, call.in_library);
    }
  }
}

// The program polls the communicator that it made the call on, or else the new one.
bool move_to_background(const OpenCall& call) {
  KnownCommunicator* polled =
      call.communicator != nullptr
          ? find_communicator(call.communicator)
          : remember_communicator(call.new_communicator, call.place, call.library);
  Recorder* recorder = shared::load(current_recorder);
  if (polled == nullptr || recorder == nullptr ||
      !shared::replace<std::int64_t>(polled->pending, 0, static_cast<std::int64_t>(call.serial))) {
    return false;
  }
  shared::store(polled->pending_since, recorder->calls.now());
  recorder->api.set_in_background(call.serial, true);
  return true;
}

void conclude_closing(OpenCall& call, int result) {
  KnownCommunicator* revoked =
      call.kind == BlockingKind::kRevoke ? find_communicator(call.communicator) : nullptr;
  if (revoked != nullptr && result != kInvalidArgument) close_communicator(*revoked);
  if (!frees(call.kind)) return;
  if (call.kind == BlockingKind::kDestroy) stream::poll_now();
  close_communicator(call.closed);
  forget_communicator(call.communicator, call.closed);
}

}  // namespace

void conclude(OpenCall& call, int result) {
  void* child = call.created != nullptr && result == 0 ? *call.created : nullptr;
  // A nonblocking split reports success at once. The child's handle is stored later, into a
  // variable that may be gone when we next look.
  const bool goes_on =
      result == kInProgress || (result == 0 && call.expects_child && child == nullptr);
  conclude_closing(call, result);
  if (goes_on && call.expects_child) expect_communicator(call.place.id);
  if (goes_on && call.serial != 0 && !frees(call.kind) && move_to_background(call)) return;
  if (result == 0 && call.new_communicator != nullptr) {
    adopt_communicator(call.new_communicator, call.place, call.in_library);
  }
  if (child != nullptr) adopt_communicator(child, {.id = call.place.id}, call.in_library);
  end_blocking_call(call.serial, call.in_library, goes_on ? 0 : result);
}

[[gnu::noinline]] void settle(KnownCommunicator& known, void* communicator, const void* in_library,
                              int result) {
  // A watchdog thread may poll at the same moment.
  const std::int64_t serial = shared::load(known.pending);
  if (serial <= 0 ||
      !shared::replace<std::int64_t>(known.pending, serial, KnownCommunicator::kBeingEnded)) {
    return;
  }
  if (result == 0 && !known.is_ready) make_ready(known, communicator, in_library);
  shared::store(known.pending, 0);
  end_blocking_call(serial, in_library, result);
}

[[gnu::cold, gnu::noinline]] void note_failure(const Hook& hook, const KnownCommunicator* known,
                                               int result) {
  Recorder* recorder = shared::load(current_recorder);
  if (recorder == nullptr) return;
  const std::uint64_t serial = recorder->api.begin(ApiAction::kCommunicate, hook.name,
                                                   known != nullptr ? known->recorded : Handle(),
                                                   recorder->sites.here(hook.return_address));
  end_api_call(*recorder, serial, hook.real, result);
}

void enter_blocking_call(const Hook& hook, const BlockingCall& call) {
  ThreadState& thread = thread_state;
  if (thread.depth++ == 0) thread.open_calls[thread.open_count++] = begin(hook, call);
}

void leave_blocking_call(int result) {
  ThreadState& thread = thread_state;
  if (thread.depth == 1) {
    OpenCall& call = thread.open_calls[thread.open_count - 1];
    take_handle(call, thread.group_depth > 0, result);
    const bool is_over = thread.group_depth == 0 || (result != 0 && result != kInProgress);
    const bool has_no_room = thread.open_count == thread.open_calls.size();
    if (!is_over && has_no_room) {
      // The new communicator is not ready, and must not be queried until it is used.
      call.created = nullptr;
      call.new_communicator = nullptr;
      call.expects_child = false;
    }
    if (is_over || has_no_room) {
      conclude(thread.open_calls[--thread.open_count], is_over ? result : 0);
    }
  }
  --thread.depth;
}

void note_state(const Hook& hook, void* communicator, int state) {
  // A watchdog polls too, so for this long the end mark is left to the thread that owns the stream.
  constexpr Nanoseconds kLongWait = kSecond;
  Recorder* recorder = shared::load(current_recorder);
  if (thread_state.depth > 0 || recorder == nullptr) return;
  KnownCommunicator* known = find_communicator(communicator);
  const auto has_lasted = [&](const Nanoseconds& since) {
    return recorder->calls.now() - shared::load(since) > kLongWait;
  };
  const std::int64_t pending = known != nullptr ? shared::load(known->pending) : 0;
  if (state == kInProgress) {
    // The program is polling for the call's end, which counts as blocking in it.
    if (pending > 0 && has_lasted(known->pending_since)) {
      recorder->api.set_in_background(pending, false);
    }
    return;
  }
  if (const std::int32_t launcher = known != nullptr ? shared::load(known->launching_thread) : 0) {
    const bool is_launcher = launcher == current_thread();
    if (is_launcher || has_lasted(known->launching_since)) {
      end_launch(*known, is_launcher && state == 0);
    }
  }
  // The same error comes with every poll.
  static int last_error_of_others = 0;
  int& last_error = known != nullptr ? known->last_error : last_error_of_others;
  const bool is_new = state != 0 && shared::load(last_error) != state;
  if (is_new) shared::store(last_error, state);
  if (pending != 0) {
    settle(*known, communicator, hook.real, state);
  } else if (is_new) {
    note_failure(hook, known, state);
  }
}

}  // namespace ringside::probe
