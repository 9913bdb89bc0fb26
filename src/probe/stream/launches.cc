#include "probe/stream/launches.h"

#include <algorithm>
#include <map>

#include "abi/probe_settings.h"
#include "base/environment.h"
#include "probe/process.h"
#include "probe/stream/poller.h"

namespace ringside::probe::stream {
namespace {

using Kernel = KernelLaunch::Kernel;
using KernelState = PendingKernel::State;

// A mark costs under a microsecond, so these keep the cost of all under a thousandth of the time.
// The program's own kernels get one on each side. Any other gets one behind it, now and then.
constexpr Nanoseconds kTimePerOwnKernel = 4 * kMillisecond;
constexpr Nanoseconds kLongestOwnBurst = 128 * kTimePerOwnKernel;
constexpr Nanoseconds kTimeBetweenMarks = 5 * kMillisecond;
constexpr Nanoseconds kReviewPeriod = kSecond / 2;

struct Launches {
  std::uint64_t taken = 0;
  // Threads may race for these two, which only makes the budget a little inexact.
  Nanoseconds spent_until = 0;
  Nanoseconds last_marked = 0;
  // A stream holds about a thousand launches, and then the host has to wait.
  std::array<KernelLaunch::Slot, 4096> slots{};
  HandleTable<const Kernel*, 8192> by_handle;
  HandleTable<const Kernel*, 8192> by_name;
};
constinit Launches launches;

// The kernels of PyTorch, its compiler's simple loops, and NVIDIA's libraries are many and seldom
// hang.
Kernel::Kind kind_of_kernel(std::string_view name) {
  const auto has = [&](const char* part) { return name.find(part) != std::string_view::npos; };
  if (has("ncclDevKernel") || has("ncclKernel") || has("ncclSym")) {
    return Kernel::Kind::kOfCommunication;
  }
  constexpr std::array kCommon = {"_ZN2at",      "at_cuda_detail", "triton_poi_", "triton_red_",
                                  "triton_per_", "cublas",         "nvjet",       "xmma",
                                  "cutlass_",    "cudnn",          "gemv",        "sgemm"};
  return std::ranges::any_of(kCommon, has) ? Kernel::Kind::kOfCommonLibrary : Kernel::Kind::kOwn;
}

// A name is copied, since its module may be unloaded. Null if there is no name, or no room.
[[gnu::noinline]] const Kernel* look_up_kernel(const Runtime& runtime, const void* function) {
  static constexpr Kernel kGraph{"a CUDA graph", Kernel::Kind::kOfCommonLibrary};
  const char* name = function != &kWholeGraph ? runtime.name_of_kernel(function) : nullptr;
  const Kernel* kernel = function == &kWholeGraph ? &kGraph : nullptr;
  if (name != nullptr) {
    const std::uint64_t key = std::hash<std::string_view>()(name);
    if (const Kernel** known = launches.by_name.find(key)) {
      kernel = shared::load(*known);
    } else if (const Kernel** added = launches.by_name.put(key, nullptr)) {
      if (const char* copy = strdup(name)) kernel = new Kernel{copy, kind_of_kernel(name)};
      shared::store(*added, kernel);
    }
  }
  launches.by_handle.put(reinterpret_cast<std::uintptr_t>(function), kernel);
  return kernel;
}

bool marks_all_launches() {
  static const bool traces = [] {
    const std::string_view settings = variable(kHostProbeSettingsVariable);
    return !settings.empty() && ProbeSettings::parse(settings.data()).traces_gpu();
  }();
  return traces;
}

bool take_from_budget(const Kernel& kernel, Nanoseconds now) {
  const Nanoseconds spent_until = std::max(shared::load(launches.spent_until), now);
  if (kernel.kind == Kernel::Kind::kOwn && spent_until - now < kLongestOwnBurst) {
    shared::store(launches.spent_until, spent_until + kTimePerOwnKernel);
  } else if (now - shared::load(launches.last_marked) < kTimeBetweenMarks) {
    return false;
  }
  shared::store(launches.last_marked, now);
  return true;
}

void give_back_marks(const KernelLaunch::Slot& slot) {
  for (Event event : {slot.before, slot.after}) {
    if (event != nullptr) slot.gpu->events.give_back(event);
  }
}

// The launches on one stream between the last mark that it has passed and the next.
struct Suspects {
  // The newest first.
  std::vector<KernelLaunch::Slot> slots;
  KernelState state = KernelState::kUnknown;
  bool is_complete = false;

  void add_older(const KernelLaunch::Slot& slot) {
    // After an error, nothing is running.
    const auto has_passed = [&](Event mark) {
      const Runtime& runtime = slot.gpu->runtime;
      const RelaxedCaptureMode relaxed(runtime);
      return shared::load(slot.gpu->is_destroyed) ||
             runtime.query_event(mark) != Runtime::kNotReady;
    };
    if (slot.after != nullptr && has_passed(slot.after)) {
      is_complete = true;
    } else if (slot.after == nullptr) {
      slots.push_back(slot);
    } else if (slot.before == nullptr) {
      *this = {{slot}, KernelState::kUnfinished};
    } else if (has_passed(slot.before)) {
      *this = {{slot}, KernelState::kRunning, true};
    } else {
      *this = {{}, KernelState::kUnfinished};
    }
  }

  // Streams wait for each other, and only for what was launched earlier.
  bool says_more_than(const Suspects& other) const {
    if (slots.empty() || other.slots.empty()) return !slots.empty();
    if (state != other.state) return state > other.state;
    return (slots.back().serial < other.slots.back().serial) == (state != KernelState::kUnknown);
  }
};

PendingKernel find_pending_kernel() {
  std::map<Stream, Suspects> streams;
  const std::uint64_t newest = shared::load(launches.taken);
  for (std::uint64_t serial = newest; serial > 0 && newest - serial < launches.slots.size();
       --serial) {
    const KernelLaunch::Slot slot =
        shared::read_slot(launches.slots[serial % launches.slots.size()]);
    if (slot.serial == serial && !streams[slot.stream].is_complete) {
      streams[slot.stream].add_older(slot);
    }
  }
  Suspects best;
  for (auto& [stream, suspects] : streams) {
    if (suspects.says_more_than(best)) best = std::move(suspects);
  }
  if (best.slots.empty()) return {};
  const KernelLaunch::Slot named = std::ranges::min(
      best.slots, {}, [](const KernelLaunch::Slot& slot) { return slot.kernel->kind; });
  PendingKernel pending{.serial = named.serial,
                        .neighbours = static_cast<std::uint32_t>(best.slots.size() - 1),
                        .site = static_cast<std::uint16_t>(named.site),
                        .state = best.state};
  assign_text(pending.name, named.kernel->name);
  return pending;
}

}  // namespace

[[gnu::hot]] KernelLaunch::KernelLaunch(Runtime& runtime, const void* function, Stream stream) {
  Recorder* recorder = shared::load(current_recorder);
  if (recorder == nullptr || function == nullptr || runtime.get_function_name == nullptr ||
      !knows_any_gpu()) {
    return;
  }
  const Kernel** known = launches.by_handle.find(reinterpret_cast<std::uintptr_t>(function));
  const Kernel* kernel = usually(known != nullptr) ? *known : look_up_kernel(runtime, function);
  if (kernel == nullptr || kernel->kind == Kernel::Kind::kOfCommunication) return;
  slot_.kernel = kernel;
  slot_.stream = stream;
  if (rarely(take_from_budget(*kernel, recorder->calls.now()) || marks_all_launches())) {
    prepare_marks(runtime, function, *recorder);
  }
}

[[gnu::noinline]] void KernelLaunch::prepare_marks(Runtime& runtime, const void* function,
                                                   Recorder& recorder) {
  // The handle of an unloaded kernel may have been given to another.
  slot_.kernel =
      runtime.capture_of(slot_.stream) == 0 ? look_up_kernel(runtime, function) : nullptr;
  if (slot_.kernel == nullptr) return;
  slot_.gpu = known_gpu(runtime, runtime.current_context());
  if (slot_.gpu == nullptr) return;
  slot_.site = recorder.sites.here_if_room();
  if (slot_.kernel->kind == Kernel::Kind::kOwn) slot_.before = mark();
}

Event KernelLaunch::mark() {
  Mark mark = slot_.gpu->make_mark(false);
  return mark && slot_.gpu->runtime.record_event(mark.get(), slot_.stream) == 0 ? mark.release()
                                                                                : nullptr;
}

[[gnu::hot]] int KernelLaunch::end(int result) {
  if (rarely(result != 0)) give_back_marks(slot_);
  if (slot_.kernel == nullptr || result != 0) return result;
  if (rarely(slot_.gpu != nullptr)) slot_.after = mark();
  slot_.serial = shared::claim(launches.taken);
  Slot& place = launches.slots[slot_.serial % launches.slots.size()];
  const Slot old = shared::copy_out(place);
  shared::publish(place, slot_);
  if (rarely(old.gpu != nullptr)) give_back_marks(old);
  return result;
}

void review_launches(Ring& ring, Nanoseconds now) {
  static Nanoseconds last_review = 0;
  static std::uint64_t last_found = 0;
  if (now - last_review < kReviewPeriod) return;
  last_review = now;
  PendingKernel found = find_pending_kernel();
  if (std::exchange(last_found, found.serial) != found.serial) found = {};
  if (found != shared::copy_out(ring.kernel)) shared::publish(ring.kernel, found);
}

}  // namespace ringside::probe::stream
