#include "probe/torch/calls.h"

#include <unistd.h>

#include <mutex>
#include <unordered_map>

#include "probe/process.h"

namespace ringside::probe::torch {
namespace {

constexpr LibraryIdentity kLibrary{.vendor = Vendor::kTorch};
// PyTorch's errors have no numbers.
constexpr int kFailure = 1;

struct Posted {
  std::uint64_t serial = 0;
  Handle group;
};

struct Tables {
  std::mutex mutex;
  std::unordered_map<const void*, std::uint64_t> stores;
  std::unordered_map<const void*, Group> groups;
  std::unordered_map<const void*, Posted> unfinished;
  std::int32_t first_opener = 0;
};

// They are never destroyed, since PyTorch's own destructors run at exit.
Tables* all_tables = nullptr;

class Access {
 public:
  Access() {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, [] {
      all_tables = new Tables();
      // A child has none of its parent's groups, and no thread that would unlock the mutex.
      pthread_atfork(nullptr, nullptr, [] { all_tables = new Tables(); });
    });
    all_tables->mutex.lock();
  }
  ~Access() { all_tables->mutex.unlock(); }
  Access(const Access&) = delete;
  Access& operator=(const Access&) = delete;

  Tables* operator->() const { return all_tables; }
};

// There is one wherever there is a group or a serial.
Recorder& recorder() { return *shared::load(current_recorder); }

CallSlot* slot_of(const Access& tables, const void* work) {
  const auto found = tables->unfinished.find(work);
  return found != tables->unfinished.end() ? recorder().writer.call(found->second.serial) : nullptr;
}

void note_error(Handle group, Function function, std::uint16_t site, std::string_view error) {
  ApiRecorder& api = recorder().api;
  api.end(api.begin(ApiAction::kCommunicate, name_of(function), group, site), kFailure, error);
}

}  // namespace

void set_store_id(const void* store, std::uint64_t id) { Access()->stores[store] = id; }

std::uint64_t id_of_store(const void* store) {
  const Access tables;
  const auto found = tables->stores.find(store);
  return found != tables->stores.end() ? found->second : 0;
}

std::uint64_t begin_creation(const Rendezvous& rendezvous) {
  const char* name = Access()->groups.empty() ? "init_process_group" : "new_group";
  const ProcessLock lock;
  if (attach(lock, kLibrary) == nullptr) return 0;
  return recorder().api.begin(ApiAction::kCreate, name, {}, site_here(), rendezvous);
}

std::uint64_t begin_destruction(const Group& group) {
  attach(ProcessLock(), kLibrary);
  return recorder().api.begin(ApiAction::kDestroy, "destroy_process_group", group.recorded,
                              site_here());
}

void end_blocking_call(std::uint64_t serial, std::optional<std::string_view> error) {
  if (serial != 0) recorder().api.end(serial, error ? kFailure : 0, error.value_or(""));
  detach(ProcessLock());
}

std::uint64_t begin_wait_for_keys(std::string_view keys) {
  const std::uint64_t serial =
      recorder().api.begin(ApiAction::kAwaitKeys, "Store.wait", {}, site_here());
  recorder().api.set_message(serial, keys);
  return serial;
}

void end_wait_for_keys(std::uint64_t serial, std::string_view keys,
                       std::optional<std::string_view> error) {
  decltype(ApiSlot::message) message{};
  const std::string_view text = error.value_or("");
  std::snprintf(message.data(), message.size(), "%.*s\n%.*s", static_cast<int>(keys.size()),
                keys.data(), static_cast<int>(text.size()), text.data());
  recorder().api.end(serial, error ? kFailure : 0, text_of(message));
}

bool is_thread_of_rank() {
  const Access tables;
  return !tables->groups.empty() &&
         (current_thread() == tables->first_opener || current_thread() == getpid());
}

void open_group(const void* group, const Rendezvous& place) {
  Handle recorded;
  {
    const ProcessLock lock;
    if (attach(lock, kLibrary) != nullptr) {
      recorded = recorder().calls.open_communicator({.id = place.id,
                                                     .rank = place.rank,
                                                     .size = place.size,
                                                     .thread = current_thread(),
                                                     .reported_by = ReportedBy::kTorch});
    }
    if (!recorded) return detach(lock);
  }
  const Access tables;
  if (tables->groups.empty()) tables->first_opener = current_thread();
  tables->groups[group] = {recorded, place};
}

std::optional<Group> find_group(const void* group) {
  const Access tables;
  const auto found = tables->groups.find(group);
  return found != tables->groups.end() ? std::optional(found->second) : std::nullopt;
}

void name_group(const void* group, const char* name) {
  if (const std::optional<Group> known = find_group(group)) {
    recorder().calls.rename_communicator(known->recorded, name);
  }
}

void close_group(const void* group) {
  const auto entry = Access()->groups.extract(group);
  if (entry.empty()) return;
  const ProcessLock lock;
  recorder().calls.close_communicator(entry.mapped().recorded);
  detach(lock);
}

std::uint16_t site_here() { return recorder().sites.here(nullptr); }

void post(const void* work, const Group& group, const Call& call) {
  CallRecorder& calls = recorder().calls;
  CallSlot slot = calls.describe(group.recorded, {}, call.arguments);
  slot.on_host = 1;
  slot.launched = slot.called;
  if (is_point_to_point(slot.function)) {
    slot.nonblocking = 1;
  } else {
    slot.kernel_started = slot.called;
    slot.kernels_started = 1;
  }
  slot.device_started = call.balance;
  slot.device_ended = slot.uneven;

  const Access tables;
  // A receive from any rank gets its sequence number once the source is known.
  if (slot.function != Function::kRecv || slot.peer >= 0) slot.sequence = calls.count(slot);
  tables->unfinished[work] = {calls.append(slot), group.recorded};
  // A program need not wait for its sends.
  if (tables->unfinished.size() > 2 * Ring::kCalls) {
    std::erase_if(tables->unfinished, [](const auto& entry) {
      return recorder().writer.call(entry.second.serial) == nullptr;
    });
  }
}

bool note_wait(const void* work) {
  const Access tables;
  CallSlot* slot = slot_of(tables, work);
  if (slot == nullptr) return false;
  recorder().calls.wait_on_host(*slot);
  return true;
}

void finish(const void* work, int source) {
  const Access tables;
  if (CallSlot* slot = slot_of(tables, work)) recorder().calls.end_on_host(*slot, source);
  tables->unfinished.erase(work);
}

void fail(const void* work, std::string_view error, bool has_waited) {
  const Access tables;
  if (CallSlot* slot = slot_of(tables, work)) {
    if (!has_waited) recorder().calls.end_on_host(*slot);
    note_error(tables->unfinished[work].group, slot->function, slot->site, error);
  }
  tables->unfinished.erase(work);
}

void note_refusal(const Group& group, const Call& call, std::string_view error) {
  note_error(group.recorded, call.arguments.function, call.arguments.site, error);
}

}  // namespace ringside::probe::torch
