#include "agent/rings/ring_reader.h"

#include <linux/futex.h>
#include <sys/mman.h>

#include <cerrno>
#include <map>

#include "abi/shared_memory.h"
#include "agent/rings/links.h"
#include "agent/rings/reused_slots.h"
#include "base/procfs.h"
#include "base/sorting.h"
#include "inspect/symbols/sources.h"
#include "storage/errors.h"
#include "storage/plausible.h"
#include "storage/window.h"

namespace ringside {
namespace {

// A writer that has taken a serial publishes its slot within this time, unless it has died.
constexpr Nanoseconds kPublishingTime = 50 * kMillisecond;
// Per drain. The table of links keeps only the latest few operations of each link anyway.
constexpr std::uint64_t kMostOperationsTimed = 2048;
constexpr Nanoseconds kFrozenAfter = 20 * kHeartbeatPeriod;

// Slots are read in order, and come from the cache of another core or from memory.
template <class Slot, std::size_t Size>
void fetch_ahead(const std::array<Slot, Size>& slots, std::uint64_t serial) {
  constexpr std::size_t kSlotsAhead = 12;
  const char* bytes = reinterpret_cast<const char*>(&slots[(serial + kSlotsAhead) % Size]);
  __builtin_prefetch(bytes);
  __builtin_prefetch(bytes + sizeof(Slot) / 2);
}

void read_identity(const RingIdentity& ring, IdentityRecord& identity) {
  if (identity.pid == 0) identity.pid = ring.pid;
  identity.host = text_of(ring.host);
  identity.boot = text_of(ring.boot);
  const std::string_view environment(ring.environment.data(), ring.environment.size());
  identity.environment = environment.substr(0, environment.find_last_not_of('\0') + 1);
  identity.started = ring.started;
  identity.epoch_offset = ring.epoch_offset;
}

void read_library(const RingIdentity& ring, IdentityRecord& identity) {
  identity.library_version = shared::load(ring.library_version);
  identity.vendor = shared::load(ring.vendor);
  identity.abi = shared::load(ring.abi);
}

void read_api_calls(const ApiSlots& api, Table<ApiRecord>& calls) {
  const std::uint64_t newest = std::min<std::uint64_t>(shared::load(api.calls_begun), kNever);
  const std::uint64_t oldest = newest - std::min<std::uint64_t>(newest, ApiSlots::kCalls) + 1;
  calls.erase_if([&](const ApiRecord& call) { return call.serial < oldest; });
  for (std::uint64_t serial = oldest; serial <= newest; ++serial) {
    if (const ApiRecord* known = calls.find(serial); known != nullptr && !known->is_pending()) {
      continue;
    }
    const ApiSlot call = shared::read_slot(api.calls[serial % ApiSlots::kCalls]);
    if (call.serial == serial && plausible(call.began, call.returned)) calls.put({call});
  }
}

void read_sites(const ApiSlots& api, Table<SiteFrame>& sites) {
  const std::size_t count = std::min<std::size_t>(shared::load(api.sites_taken), ApiSlots::kSites);
  for (std::uint16_t id = 1; id <= count && sites.size() < count; ++id) {
    if (sites.find(id) != nullptr) continue;
    const SiteSlot slot = shared::read_slot(api.sites[id - 1]);
    if (slot.serial != id) continue;
    SiteFrame& site =
        sites.put({id, slot.caller, slot.language, std::string(text_of(slot.function)), "",
                   slot.line, "", slot.address});
    (slot.language == Language::kPython ? site.file : site.module) = text_of(slot.path);
  }
}

void read_exceptions(const PythonSlots& python, Table<RaisedException>& exceptions) {
  for (const RaisedException& slot : python.exceptions) {
    if (shared::load(slot.serial) == 0) continue;
    const RaisedException each = shared::read_slot(slot);
    if (each.serial != 0 && plausible(each.first, each.last)) exceptions.put(each);
  }
  while (exceptions.size() > PythonSlots::kExceptions) {
    const std::uint64_t quietest = std::ranges::min(exceptions, {}, &RaisedException::last).serial;
    exceptions.erase_if([&](const RaisedException& each) { return each.serial == quietest; });
  }
}

void read_kernel(const Ring& ring, PendingKernel& kernel) {
  kernel = shared::load(ring.kernel.serial) != 0 ? shared::read_slot(ring.kernel) : PendingKernel();
  if (kernel.serial == 0) {
    kernel = {};
  } else {
    assign_text(kernel.name, readable_name(std::string(text_of(kernel.name)).c_str()));
  }
}

void read_pauses(const PythonSlots& python, ProcessLog& process) {
  const std::uint64_t newest = std::min<std::uint64_t>(shared::load(python.pauses_taken), kNever);
  const std::uint64_t oldest =
      newest + 1 - std::min({newest, PythonSlots::kPauses, window_size(process)});
  process.pauses.erase_if([&](const Pause& pause) { return pause.serial < oldest; });
  for (std::uint64_t serial = newest; serial >= oldest && process.pauses.find(serial) == nullptr;
       --serial) {
    const Pause pause = shared::read_slot(python.pauses[serial % PythonSlots::kPauses]);
    if (pause.serial == serial && plausible(pause.began, pause.ended)) process.pauses.put(pause);
  }
}

void read_communicators(const Ring& ring, ProcessLog& process) {
  const std::size_t count =
      std::min<std::size_t>(shared::load(ring.status.communicators), Ring::kCommunicators);
  for (std::size_t index = 0; index < count; ++index) {
    const CommunicatorSlot slot = shared::copy_out(ring.communicators[index]);
    // A slot that is being reused has another time, or none.
    const CommunicatorRecord* known = process.communicators.find(index);
    const bool is_whole = slot.created != 0 &&
                          (known == nullptr || known->created == slot.created) &&
                          shared::load(ring.communicators[index].created) == slot.created;
    if (is_whole && plausible(slot.created, slot.closed)) {
      process.communicators.put({slot, static_cast<std::uint16_t>(index)});
    }
  }
}

void read_lanes(const Ring& ring, ProcessLog& process) {
  constexpr int kTries = 64;
  const std::size_t count = std::min<std::size_t>(shared::load(ring.status.lanes), Ring::kLanes);
  for (std::size_t index = 0; index < count; ++index) {
    LaneSlot slot;
    bool intact = false;
    for (int tries = 0; tries < kTries && !intact; ++tries) {
      slot = shared::copy_out(ring.lanes[index]);
      intact = slot.revision % 2 == 0 && shared::load(ring.lanes[index].revision) == slot.revision;
    }
    Table<CallSeries>& lanes =
        slot.key.kind == SeriesKind::kReductions ? process.reductions : process.lanes;
    const CallSeries* known = lanes.find(slot.key.packed());
    // A lane that is still being set up has no calls; nor has one whose only call was retracted.
    if (slot.revision < 2 && (known == nullptr || (slot.key == SeriesKey() && index > 0))) continue;
    const Digest older = known != nullptr ? known->digest : Digest{};
    lanes.put({slot.key, slot.revision / 2, intact ? slot.digest : older});
  }
}

CallSlot read_call(const Ring& ring, std::uint64_t serial) {
  fetch_ahead(ring.calls, serial);
  CallSlot call = shared::read_slot(ring.calls[serial % Ring::kCalls]);
  if (!plausible(call.called, call.launched, call.kernel_started, call.kernel_ended,
                 call.proxy_moved)) {
    call.serial = 0;
  }
  return call;
}

void read_calls(const Ring& ring, bool writer_ended, ProcessLog& process, ProcessLog* history) {
  const auto trim = [&] {
    process.calls.erase_if(
        [](const CallRecord& call) { return call.host_phase == HostPhase::kDiscarded; });
    for (CallRecord& call : process.calls) {
      if (process.is_of_earlier_communicator(call.communicator, call.called)) {
        call.communicator = kEarlierCommunicators;
      }
    }
    trim_window(process, history != nullptr ? &history->calls : nullptr);
  };
  for (CallRecord& call : process.calls) {
    fetch_ahead(ring.calls, call.serial);
    if (call.overwritten != 0 ||
        shared::still_holds<CallSlot>(ring.calls[call.serial % Ring::kCalls], call)) {
      continue;
    }
    const CallSlot current = read_call(ring, call.serial);
    call.overwritten = static_cast<Flag>(current.serial != call.serial);
    if (call.overwritten == 0) static_cast<CallSlot&>(call) = current;
  }

  StatusRecord& status = process.status;
  const std::uint64_t newest = std::min<std::uint64_t>(shared::load(ring.status.calls), kNever);
  if (newest > status.calls_read && newest - status.calls_read > Ring::kCalls) {
    status.calls_missed += newest - Ring::kCalls - status.calls_read;
    status.calls_read = newest - Ring::kCalls;
  }
  bool unpublished_before = false;
  for (std::uint64_t serial = status.calls_read + 1; serial <= newest; ++serial) {
    const CallSlot call = read_call(ring, serial);
    if (call.serial == serial) {
      process.calls.put({call});
    } else if (!writer_ended && shared::load(ring.status.calls) - serial < kRecentCalls) {
      // Another thread is still writing it. The next drain resumes here.
      unpublished_before = true;
    } else {
      status.calls_missed += 1;
    }
    if (unpublished_before) continue;
    status.calls_read = serial;
    if (serial % (4 * kRecentCalls) == 0) trim();
  }
  trim();
}

bool has_plausible_times(const ProxySlot& operation) {
  return plausible(operation.began, operation.moved, operation.last_posted, operation.last_sent);
}

ProxyRecord read_plausible_operation(const Ring& ring, std::uint64_t serial) {
  ProxyRecord operation{read_proxy_operation(ring, serial % Ring::kProxyOperations)};
  if (!has_plausible_times(operation)) operation.serial = 0;
  return operation;
}

// Leaves out RCCL's counters, which few operations are kept long enough to need.
ProxySlot read_plausible_slot(const Ring& ring, std::uint64_t serial) {
  const std::size_t index = serial % Ring::kProxyOperations;
  fetch_ahead(ring.proxy_operations, serial);
  const bool has_begun = shared::load(ring.proxy_operations[index].phase) != ProxyPhase::kQueued;
  ProxySlot slot = shared::read_slot(ring.proxy_operations[index]);
  if (!has_begun || slot.phase == ProxyPhase::kQueued ||
      slot.serial % Ring::kProxyOperations != index || !has_plausible_times(slot)) {
    slot.serial = 0;
  }
  return slot;
}

struct ProxySummary {
  std::uint64_t serial = 0;
  std::uint64_t communicator = 0;
  bool is_finished = false;

  static ProxySummary of(const ProxySlot& operation) {
    return {operation.serial, std::uint64_t{operation.origin} << 16 | operation.communicator,
            operation.phase == ProxyPhase::kFinished};
  }
};

// Keeps the operations in progress, and the last few that finished on each communicator. A quiet
// communicator's last operations outlive their slots.
void keep_recent_operations(const Ring& ring, std::vector<ProxySummary>& summaries,
                            ProcessLog& process) {
  sort_if_needed(summaries, &ProxySummary::serial);
  const std::size_t finished_kept =
      kFinishedProxyOperationsKept * window_size(process) / kRecentCalls;
  std::map<std::uint64_t, std::size_t> finished_counts;
  auto finished = finished_counts.end();
  std::uint64_t last_serial = 0;
  const auto is_kept = [&](const ProxySummary& each) {
    if (std::exchange(last_serial, each.serial) == each.serial) return false;
    if (!each.is_finished) return true;
    if (finished == finished_counts.end() || finished->first != each.communicator) {
      finished = finished_counts.try_emplace(each.communicator).first;
    }
    return finished->second++ < finished_kept;
  };

  // Newest first. A row that had already finished is kept without reading its slot again.
  std::vector<ProxyRecord> kept;
  auto old = process.proxy_operations.end();
  const auto keep_old_from = [&](std::uint64_t serial) {
    while (old != process.proxy_operations.begin() && (old - 1)->serial >= serial) {
      --old;
      if (old->phase == ProxyPhase::kFinished && is_kept(ProxySummary::of(*old))) {
        kept.push_back(*old);
      }
    }
  };
  for (auto each = summaries.rbegin(); each != summaries.rend(); ++each) {
    keep_old_from(each->serial);
    if (!is_kept(*each)) continue;
    const ProxyRecord operation = read_plausible_operation(ring, each->serial);
    if (operation.serial == each->serial) kept.push_back(operation);
  }
  keep_old_from(0);
  process.proxy_operations = {};
  process.proxy_operations.reserve(kept.size());
  std::for_each(kept.rbegin(), kept.rend(),
                [&](const ProxyRecord& row) { process.proxy_operations.put(row); });
}

void read_proxy_operations(const Ring& ring, Nanoseconds now, ProcessLog& process,
                           ProcessLog* history, ProxyCursor& cursor) {
  const std::uint64_t newest =
      std::min<std::uint64_t>(shared::load(ring.status.proxy_operations), kNever);
  const std::uint64_t lapped = newest - std::min<std::uint64_t>(newest, Ring::kProxyOperations);
  const Nanoseconds settled = now - kPublishingTime;
  std::vector<ProxySummary> summaries;
  std::vector<std::uint64_t> unsettled;
  LinkTimer links(process.links);
  const std::uint64_t first_new = std::max(cursor.newest, lapped) + 1;
  summaries.reserve(cursor.unsettled.size() + (newest >= first_new ? newest - first_new + 1 : 0));
  // The slot may still hold an older operation: one that is stuck, or is about to be replaced.
  const auto visit = [&](std::uint64_t serial) {
    const ProxySlot operation = read_plausible_slot(ring, serial);
    const bool is_settled = operation.phase == ProxyPhase::kFinished && operation.moved <= settled;
    if (operation.serial != serial || !is_settled) unsettled.push_back(serial);
    if (operation.serial == 0) return;
    summaries.emplace_back() = ProxySummary::of(operation);
    if (!is_settled || operation.moved <= process.status.proxies_read) return;
    if (serial <= cursor.newest || newest - serial < kMostOperationsTimed) links.add(operation);
    if (history == nullptr) return;
    const ProxyRecord whole = read_plausible_operation(ring, serial);
    if (whole.serial == operation.serial) history->proxy_operations.put(whole);
  };
  for (const std::uint64_t serial : cursor.unsettled) {
    if (serial > lapped) visit(serial);
  }
  for (std::uint64_t serial = first_new; serial <= newest; ++serial) visit(serial);
  cursor = {newest, std::move(unsettled)};
  keep_recent_operations(ring, summaries, process);
  process.status.proxies_read = settled;
}

Nanoseconds last_sign_of_life(const Ring& ring) {
  const Nanoseconds heartbeat = shared::load(ring.status.heartbeat);
  return plausible(heartbeat) ? std::max(heartbeat, ring.identity.started) : ring.identity.started;
}

bool is_running_here(const RingIdentity& identity) {
  if (identity.boot != boot_id()) return false;
  const auto status = read_process_status(translate_pid(identity.pid_namespace, identity.pid));
  if (!status || status->zombie) return false;
  // A process that started after the ring was made has merely inherited the pid.
  const auto started =
      static_cast<Nanoseconds>(status->start_ticks) * (kSecond / sysconf(_SC_CLK_TCK));
  const Nanoseconds suspended = read_clock(CLOCK_BOOTTIME) - monotonic_now();
  return started - suspended + clock_shift_to(identity) <= identity.started + kSecond;
}

}  // namespace

MappedRing::MappedRing(const Path& path) {
  const Descriptor file(open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK));
  struct stat status {};
  if (!file || fstat(file.get(), &status) != 0) throw DamagedData(std::strerror(errno));
  RingIdentity identity;
  if (pread(file.get(), &identity, sizeof identity, 0) != sizeof identity ||
      identity.magic != kRingMagic) {
    throw DamagedData("it is not a ring");
  }
  if (identity.version > kFormatVersion) throw NewerFormat(identity.version);
  const std::size_t size = ring_file_size(identity);
  if (static_cast<std::size_t>(status.st_size) < size) throw DamagedData("it is cut short");
  if (identity.process_id == 0 || !plausible_clock(identity.started, identity.epoch_offset)) {
    throw DamagedData("its header is damaged");
  }
  void* memory = mmap(nullptr, size, PROT_READ, MAP_SHARED, file.get(), 0);
  if (memory == MAP_FAILED) throw DamagedData(std::strerror(errno));
  ring_.reset(static_cast<const Ring*>(memory),
              [memory, size](const Ring*) { munmap(memory, size); });
}

Nanoseconds clock_shift_to(const RingIdentity& process) {
  return process.time_namespace == time_namespace() ? 0 : epoch_offset() - process.epoch_offset;
}

void drain_ring(const Ring& ring, Nanoseconds now, ProcessLog& process, ProcessLog* history,
                ProxyCursor* cursor) {
  if (process.identity.started == 0) read_identity(ring.identity, process.identity);
  read_library(ring.identity, process.identity);
  process.status.kernel_events = shared::load(ring.status.kernel_events);
  process.status.kernel_seen = shared::load(ring.status.kernel_seen);
  process.status.losses = shared::copy_out(ring.status.losses);
  if (const Nanoseconds ended = shared::load(ring.status.overwritten_call_ended);
      plausible(ended)) {
    process.status.overwritten_call_ended = ended;
  }
  forget_replaced_communicators(ring, process);
  // In this order, a closed communicator has all its calls, and a digest all the calls behind it.
  read_communicators(ring, process);
  read_lanes(ring, process);
  read_calls(ring, now == kNever, process, history);
  ProxyCursor from_the_start;
  read_proxy_operations(ring, now, process, history, cursor != nullptr ? *cursor : from_the_start);
  // Again, since rows read from a slot that was reused meanwhile may be of either communicator.
  forget_replaced_communicators(ring, process);
  if (ring.identity.has_api == 0) return;
  read_api_calls(ring.api, process.api_calls);
  read_sites(ring.api, process.sites);
  if (ring.identity.is_whole == 0) return;
  read_exceptions(ring.python, process.exceptions);
  read_pauses(ring.python, process);
  read_kernel(ring, process.kernel);
}

bool ring_is_filling(const Ring& ring, const ProcessLog& process) {
  return shared::load(ring.status.calls) - process.status.calls_read > Ring::kCalls / 8;
}

void note_alive(const Ring& ring, Nanoseconds now, StatusRecord& status) {
  const bool beats = (shared::load(ring.status.lifeline) & FUTEX_TID_MASK) != 0;
  status.observed = now;
  status.frozen = static_cast<Flag>(beats && now - last_sign_of_life(ring) > kFrozenAfter);
}

void note_unwatched_end(const Ring& ring, StatusRecord& status) {
  const Nanoseconds exited = shared::load(ring.status.exited);
  if (exited != 0 && plausible(exited)) {
    status.ended = exited;
    status.wait_status = shared::load(ring.status.wait_status);
  } else {
    status.ended = std::max(last_sign_of_life(ring), status.observed);
    status.end_slack = kHeartbeatPeriod * 3 / 2;
  }
  status.observed = status.ended;
}

bool read_unwatched_ring(const Ring& ring, ProcessLog& process, ProcessLog* history) {
  const std::uint32_t lifeline = shared::load(ring.status.lifeline);
  const bool died = (lifeline & FUTEX_OWNER_DIED) != 0;
  const bool running = !died && is_running_here(ring.identity);
  const Nanoseconds now = monotonic_now() + clock_shift_to(ring.identity);
  drain_ring(ring, running ? now : kNever, process, history);
  StatusRecord& status = process.status;
  if (status.ended != 0) return false;
  if (running) {
    note_alive(ring, now, status);
  } else if (died || shared::load(ring.status.exited) != 0 ||
             (lifeline == 0 && ring.identity.boot == boot_id())) {
    note_unwatched_end(ring, status);
  } else {
    // The process runs on another node, or this ring is a copy that was taken while it ran.
    status.observed = std::max(status.observed, last_sign_of_life(ring));
  }
  return running;
}

}  // namespace ringside
