#include "probe/api/library_communicators.h"

#include <sched.h>

#include <vector>

#include "probe/loaded_library.h"
#include "probe/nccl/library.h"
#include "probe/progress_setting.h"
#include "probe/stream/graphs.h"
#include "probe/stream/poller.h"

namespace ringside::probe {
namespace {

HandleTable<KnownCommunicator, 8192> known_communicators;

struct PluginContext {
  Handle communicator;
  const void* address;
};

// All of this needs the ProcessLock, and is never destroyed.
struct Adoption {
  // Plugin contexts that no ncclComm_t has been matched with yet.
  std::vector<PluginContext> contexts;
  bool has_plugin = false;
  std::vector<std::uint64_t> expected_ids;
  // By the communicator's index.
  std::vector<std::unique_ptr<stream::Marker>> markers;
};

Adoption& adoption(const ProcessLock& /*lock*/) {
  static auto* const state = new Adoption();
  return *state;
}

std::uint64_t key_of(const void* communicator) {
  return reinterpret_cast<std::uintptr_t>(communicator);
}

// The plugin is not told the handle, but its context lies within the communicator.
Handle take_plugin_context(const ProcessLock& lock, const RingWriter& writer,
                           const void* communicator, const Rendezvous& place) {
  std::vector<PluginContext>& contexts = adoption(lock).contexts;
  // A forked child has none of its parent's.
  std::erase_if(contexts, [&](const PluginContext& each) {
    return writer.communicator(each.communicator) == nullptr;
  });
  auto nearest = contexts.end();
  const auto distance = [&](auto each) { return key_of(each->address) - key_of(communicator); };
  for (auto each = contexts.begin(); each != contexts.end(); ++each) {
    const CommunicatorSlot& slot = *writer.communicator(each->communicator);
    const bool fits = slot.size == 0 || (slot.size == place.size && slot.rank == place.rank);
    if (fits && (nearest == contexts.end() || distance(each) < distance(nearest))) nearest = each;
  }
  if (nearest == contexts.end()) return {};
  const Handle found = nearest->communicator;
  contexts.erase(nearest);
  return found;
}

// Null unless the library uses the copy of the runtime that has our hooks.
stream::Runtime* runtime_of(const LoadedLibrary& library, Vendor vendor) {
  stream::Runtime& runtime = vendor == Vendor::kRccl ? stream::hip : stream::cuda;
  const bool is_same_copy =
      !runtime.is_hip || library.find<int(void*, void*)>("hipEventRecord") == runtime.record_event;
  return runtime.is_usable && is_same_copy ? &runtime : nullptr;
}

void note_if_ranks_share_process(const Ring& ring, const CommunicatorSlot& added) {
  for (const CommunicatorSlot& slot :
       std::span(ring.communicators).first(ring.status.communicators)) {
    if (slot.id == added.id && slot.rank != added.rank && slot.closed == 0) {
      stream::note_ranks_share_process();
    }
  }
}

struct Placement {
  stream::Runtime* runtime = nullptr;
  stream::Context context = nullptr;
  decltype(CommunicatorSlot::bus_id) bus_id{};
};

// This takes the locks of the loader and of the runtime, which must not be waited for under ours.
Placement find_placement(void* communicator, const void* in_library, Vendor vendor) {
  const LoadedLibrary library(path_containing(in_library));
  Placement placement{runtime_of(library, vendor)};
  auto* get_device = library.find<int(void*, int*)>("ncclCommCuDevice");
  std::optional<stream::ScopedContext> scope;
  if (int device = 0; placement.runtime != nullptr && get_device != nullptr &&
                      get_device(communicator, &device) == 0) {
    placement.context = placement.runtime->context_of(device);
    if (placement.context != nullptr) scope.emplace(*placement.runtime, placement.context);
  }
  placement.bus_id = nccl::current_bus_id(in_library, vendor);
  return placement;
}

void start_recording(const ProcessLock& lock, KnownCommunicator& known, void* communicator,
                     const Placement& placement) {
  const auto& [runtime, context, bus_id] = placement;
  Recorder& recorder = *current_recorder;
  Ring& ring = recorder.writer.ring();
  // The communicator's id must differ from the id that stands for its creation.
  const std::uint64_t own_id = scramble(known.place.id);
  known.recorded = take_plugin_context(lock, recorder.writer, communicator, known.place);
  if (known.recorded) {
    // An old library tells the plugin neither the rank nor the size.
    recorder.calls.identify_communicator(known.recorded, own_id, known.place.rank, "",
                                         known.place.size);
  } else if (known.place.id != 0) {
    attach(lock, known.library);
    known.is_attached = true;
    known.recorded = recorder.calls.open_communicator({.id = own_id,
                                                       .rank = known.place.rank,
                                                       .size = known.place.size,
                                                       .thread = current_thread(),
                                                       .bus_id = bus_id,
                                                       .reported_by = ReportedBy::kApi});
  }
  const CommunicatorSlot* slot = recorder.writer.communicator(known.recorded);
  if (slot == nullptr) return;
  known.place.id = slot->id;
  note_if_ranks_share_process(ring, *slot);

  if (runtime != nullptr && known.place.size > 1) {
    auto& markers = adoption(lock).markers;
    const std::size_t index = known.recorded.communicator_index();
    markers.resize(std::max(markers.size(), index + 1));
    const bool is_wanted = progress_setting() != ProgressSetting::kOff;
    markers[index] =
        std::make_unique<stream::Marker>(*runtime, is_wanted ? context : nullptr, known.recorded);
    known.marker = markers[index].get();
  }
  const bool has_marks = known.marker != nullptr && known.marker->marks_streams();
  using Source = CallRecorder::Source;
  recorder.calls.set_source(known.recorded, has_marks ? Source::kHooksWithMarks : Source::kHooks);
  if (has_marks) shared::store(ring.status.kernel_seen, 1);
  if (known.place.size > 1) note_progress_source(ring, has_marks);
}

}  // namespace

void note_plugin_context(const ProcessLock& lock, Handle communicator, const void* context) {
  adoption(lock).has_plugin = true;
  if (communicator) adoption(lock).contexts.push_back({communicator, context});
}

void forget_plugin_context(const ProcessLock& lock, Handle communicator) {
  std::erase_if(adoption(lock).contexts, [&](const PluginContext& each) {
    return each.communicator.communicator_index() == communicator.communicator_index();
  });
}

KnownCommunicator* find_communicator(const void* communicator) {
  return known_communicators.find(key_of(communicator));
}

KnownCommunicator* find_or_adopt(void* communicator, const void* in_library) {
  KnownCommunicator* known = find_communicator(communicator);
  if (usually(known != nullptr) || communicator == nullptr) return known;
  Rendezvous place;
  {
    // If several creations are expected, nothing says which one made this communicator.
    const ProcessLock lock;
    std::vector<std::uint64_t>& ids = adoption(lock).expected_ids;
    if (ids.size() == 1) place.id = std::exchange(ids, {})[0];
  }
  return adopt_communicator(communicator, place, in_library);
}

KnownCommunicator* remember_communicator(void* communicator, const Rendezvous& place,
                                         const LibraryIdentity& library) {
  return known_communicators.put(key_of(communicator), {.place = place, .library = library});
}

void make_ready(KnownCommunicator& known, void* communicator, const void* in_library) {
  const Placement placement = find_placement(communicator, in_library, known.library.vendor);
  const ProcessLock lock;
  if (current_recorder != nullptr) start_recording(lock, known, communicator, placement);
  known.is_ready = true;
}

[[gnu::cold, gnu::noinline]] KnownCommunicator* adopt_communicator(void* communicator,
                                                                   Rendezvous place,
                                                                   const void* in_library) {
  if (place.size == 0) {
    const LoadedLibrary library(path_containing(in_library));
    auto* count = library.find<int(void*, int*)>("ncclCommCount");
    auto* user_rank = library.find<int(void*, int*)>("ncclCommUserRank");
    if (count == nullptr || user_rank == nullptr || count(communicator, &place.size) != 0 ||
        user_rank(communicator, &place.rank) != 0) {
      return nullptr;
    }
  }
  KnownCommunicator* known =
      remember_communicator(communicator, place, nccl::identify_library(in_library, 0));
  if (known != nullptr) make_ready(*known, communicator, in_library);
  return known;
}

void expect_communicator(std::uint64_t id) {
  const ProcessLock lock;
  if (!adoption(lock).has_plugin) adoption(lock).expected_ids.push_back(id);
}

void note_abort(const KnownCommunicator& known) {
  Recorder* recorder = shared::load(current_recorder);
  if (recorder == nullptr || recorder->writer.communicator(known.recorded) == nullptr) return;
  if (known.marker != nullptr && known.marker->marks_streams()) stream::await_poll();
  recorder->calls.note_abort(known.recorded);
}

void close_communicator(KnownCommunicator& known) {
  // The marker goes when the slot is used again.
  if (stream::Marker* marker = std::exchange(known.marker, nullptr)) marker->close();
  const ProcessLock lock;
  // The recorder ignores a communicator that a forked child has inherited.
  if (current_recorder != nullptr) {
    current_recorder->calls.close_communicator(std::exchange(known.recorded, {}));
  }
  if (std::exchange(known.is_attached, false)) detach(lock);
}

void forget_communicator(void* communicator, const KnownCommunicator& as_it_was) {
  // Another thread may have been given the address meanwhile.
  const KnownCommunicator* known = find_communicator(communicator);
  if (known != nullptr && known->is_closing && known->place.id == as_it_was.place.id) {
    known_communicators.erase(*known);
  }
}

[[gnu::noinline]] void end_launch(KnownCommunicator& known, bool is_at_once) {
  const std::int32_t thread = shared::load(known.launching_thread);
  Recorder* recorder = shared::load(current_recorder);
  if (thread <= 0 ||
      !shared::replace(known.launching_thread, thread, KnownCommunicator::kBeingEnded)) {
    return;
  }
  if (stream::Marker* marker = known.marker; recorder != nullptr && marker != nullptr) {
    marker->end(recorder->calls, known.launching, is_at_once && marker->is_stream_unchanged());
  } else if (recorder != nullptr) {
    recorder->calls.launch(known.launching, recorder->calls.now(), false);
  }
  shared::store(known.launching_thread, 0);
}

void wait_for_watchdog(const KnownCommunicator& known) {
  while (rarely(shared::load(known.pending) == KnownCommunicator::kBeingEnded ||
                shared::load(known.launching_thread) == KnownCommunicator::kBeingEnded)) {
    sched_yield();
  }
}

}  // namespace ringside::probe
