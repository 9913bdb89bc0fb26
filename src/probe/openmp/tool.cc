// OpenMP's constructs, as regions of the threads that run them.
#include <utility>

#include "abi/shared_memory.h"
#include "base/types/runtimes.h"
#include "probe/hooks/module.h"
#include "probe/marker_sink.h"
#include "probe/openmp/abi.h"

namespace ringside::ompt {
namespace {

using buffer::AnnotationType;
using buffer::kOpenMpNesting;

const probe::MarkerSink* sink = nullptr;
// Empty if the runtime is linked into the program.
probe::CodeRange runtimes_code;

enum class Construct : std::uint8_t { kImplicitTask, kTask, kWork, kMasked, kWait, kTarget };

// LLVM's runtime tells a worker that it has left a region's last barrier only when the next region
// begins. So the primary thread tells each of its workers when that really was.
struct Worker {
  Worker* next;
  std::uint64_t released;
};

struct Team {
  const void* site;
  Worker* workers;
};

struct Thread {
  std::array<Construct, 256> open;
  // It can exceed the size of `open`, and the deeper constructs are then not recorded.
  std::size_t depth;
  // Those that this thread has started, innermost last.
  std::array<Team, 16> teams;
  std::size_t teams_started;
  // It is the worker of one team at most, and any teams that it starts are within that one.
  Worker worker;
  const void* workers_site;
  std::uint64_t asked_for_mutex;

  Team* own_team() {
    return teams_started - 1 < teams.size() ? &teams[teams_started - 1] : nullptr;
  }
  const void* teams_site() { return own_team() != nullptr ? own_team()->site : workers_site; }
  // A worker is not told the site of a region's last barrier, and a loop of tasks has the
  // runtime's.
  const void* in_program(const void* site) {
    return site == nullptr || runtimes_code.has(site) ? teams_site() : site;
  }
  bool is_in(Construct construct) const {
    return depth - 1 < open.size() && open[depth - 1] == construct;
  }

  void begin(Construct construct, const char* name, const void* site) {
    if (depth++ >= open.size()) return;
    open[depth - 1] = construct;
    if (construct != Construct::kTarget) site = in_program(site);
    sink->begin_region(kOpenMpNesting, {name, nullptr, site}, processor::ticks());
  }

  // Code from GCC leaves some constructs without an end, so those within this one end too.
  void end(Construct construct) {
    if (depth > open.size()) {
      --depth;
      return;
    }
    std::size_t found = depth;
    for (; found > 0 && open[found - 1] != construct; --found) {
      if (open[found - 1] == Construct::kImplicitTask) return;
    }
    const std::uint64_t released = shared::load(worker.released);
    const std::uint64_t ticks = released != 0 ? released : processor::ticks();
    for (; found > 0 && depth >= found; --depth) sink->end_region(kOpenMpNesting, ticks);
  }

  void pass(Endpoint endpoint, Construct construct, const char* name, const void* site) {
    if (endpoint != Endpoint::kEnd) begin(construct, name, site);
    if (endpoint != Endpoint::kBegin) end(construct);
  }

  void annotate(const char* key, std::uint64_t value) const {
    if (depth > open.size()) return;
    sink->annotate(kOpenMpNesting, key, AnnotationType::kInteger, value, nullptr);
  }
};

constinit thread_local Thread this_thread{};

void begin_parallel(Data* /*task*/, const void* /*frame*/, Data* parallel, unsigned /*threads*/,
                    int /*flags*/, const void* site) {
  Thread& self = this_thread;
  site = self.in_program(site);
  ++self.teams_started;
  if (Team* team = self.own_team()) *team = {site, nullptr};
  *parallel = reinterpret_cast<std::uintptr_t>(self.own_team());
}

void end_parallel(Data* /*parallel*/, Data* /*task*/, int /*flags*/, const void* /*site*/) {
  if (this_thread.teams_started > 0) --this_thread.teams_started;
}

void join_team(Thread& self, Team& team) {
  self.workers_site = team.site;
  do {
    self.worker.next = shared::load(team.workers);
  } while (!shared::replace(team.workers, self.worker.next, &self.worker));
}

// This is at the end of the primary thread's task, when no worker can have joined another team.
void release_workers(Team& team) {
  const std::uint64_t now = processor::ticks();
  for (Worker* worker = std::exchange(team.workers, nullptr); worker != nullptr;) {
    shared::store(std::exchange(worker, worker->next)->released, now);
  }
}

void pass_implicit_task(Endpoint endpoint, Data* parallel, Data* task, unsigned /*threads*/,
                        unsigned number, int flags) {
  // Each team of a `teams` construct has an initial task, as the program itself does. LLVM's
  // runtime may also call a task initial only at its end, so those that are recorded are marked.
  constexpr Data kIsRecorded = 1;
  const bool is_initial = (flags & kInitialTask) != 0;
  const bool has_team = parallel != nullptr && *parallel != 0;
  if (task != nullptr && endpoint != Endpoint::kEnd && (has_team || !is_initial)) {
    *task = kIsRecorded;
  }
  if (is_initial && (task == nullptr || *task != kIsRecorded)) return;
  Thread& self = this_thread;
  if (endpoint == Endpoint::kEnd) {
    if (Team* team = self.own_team()) release_workers(*team);
    self.end(Construct::kImplicitTask);
    return shared::store(self.worker.released, 0);
  }
  shared::store(self.worker.released, 0);
  if (number != 0 && has_team) {
    join_team(self, *reinterpret_cast<Team*>(*parallel));
  }
  self.begin(Construct::kImplicitTask,
             is_initial ? region_prefix::kTeams : region_prefix::kParallel, self.teams_site());
  self.annotate(annotation_key::kThreadNumber, number);
}

void pass_wait(SyncRegion kind, Endpoint endpoint, Data* /*parallel*/, Data* /*task*/,
               const void* site) {
  Thread& self = this_thread;
  const char* name = kind == SyncRegion::kTaskwait    ? "omp wait for tasks"
                     : kind == SyncRegion::kTaskgroup ? "omp wait for task group"
                     : kind == SyncRegion::kReduction ? "omp reduction"
                                                      : region_prefix::kBarrier;
  if (name == region_prefix::kBarrier && endpoint != Endpoint::kEnd &&
      self.is_in(Construct::kWork)) {
    self.end(Construct::kWork);
  }
  self.pass(endpoint, Construct::kWait, name, site);
}

const char* name_of(Work kind) {
  switch (kind) {
    case Work::kSections: return "omp sections";
    case Work::kSingleExecutor: return "omp single";
    case Work::kSingleOther: return nullptr;
    case Work::kWorkshare: return "omp workshare";
    case Work::kDistribute: return "omp distribute";
    case Work::kTaskloop: return "omp loop of tasks";
    case Work::kScope: return "omp scope";
  }
  return "omp for";
}

void pass_work(Work kind, Endpoint endpoint, Data* /*parallel*/, Data* /*task*/,
               std::uint64_t /*count*/, const void* site) {
  Thread& self = this_thread;
  // Work cannot be shared within shared work, so that is a `single` which has had no end.
  if (endpoint != Endpoint::kEnd && kind != Work::kTaskloop && self.is_in(Construct::kWork)) {
    self.end(Construct::kWork);
  }
  if (const char* name = name_of(kind)) self.pass(endpoint, Construct::kWork, name, site);
}

void pass_masked(Endpoint endpoint, Data* /*parallel*/, Data* /*task*/, const void* site) {
  this_thread.pass(endpoint, Construct::kMasked, "omp masked", site);
}

// An explicit task's data is its site, with these.
constexpr Data kIsExplicit = Data{1} << 63;
constexpr Data kIsRunning = Data{1} << 62;

void create_task(Data* /*parent*/, const void* /*frame*/, Data* task, int flags,
                 int /*has_dependences*/, const void* site) {
  if ((flags & kExplicitTask) != 0) *task = reinterpret_cast<std::uintptr_t>(site) | kIsExplicit;
}

// A task that starts is nested in the one that it suspends. Each part of an untied task is a
// region.
void switch_tasks(Data* prior, TaskStatus status, Data* next) {
  const bool is_switch = status == TaskStatus::kSwitch || status == TaskStatus::kYield;
  if (is_switch && next != nullptr && (*next & (kIsExplicit | kIsRunning)) == kIsExplicit) {
    const auto* site = reinterpret_cast<const void*>(*next & ~kIsExplicit);
    *next |= kIsRunning;
    return this_thread.begin(Construct::kTask, region_prefix::kTask, site);
  }
  const bool leaves = is_switch || status == TaskStatus::kComplete ||
                      status == TaskStatus::kCancel || status == TaskStatus::kDetach;
  if (leaves && prior != nullptr && prior != next && (*prior & kIsRunning) != 0) {
    *prior &= ~kIsRunning;
    this_thread.end(Construct::kTask);
  }
}

void ask_for_mutex(Mutex /*kind*/, unsigned /*hint*/, unsigned /*method*/, std::uint64_t /*id*/,
                   const void* /*site*/) {
  this_thread.asked_for_mutex = processor::ticks();
}

// A wait is recorded only now, since a test that fails or a lock that is nested has no such event.
void get_mutex(Mutex kind, std::uint64_t /*id*/, const void* site) {
  const std::uint64_t asked = std::exchange(this_thread.asked_for_mutex, 0);
  const std::uint64_t now = processor::ticks();
  if (asked == 0 || now - asked < processor::ticks_in_about_a_microsecond()) return;
  const char* name = kind == Mutex::kCritical  ? "omp wait for critical"
                     : kind == Mutex::kAtomic  ? "omp wait for atomic"
                     : kind == Mutex::kOrdered ? "omp wait for ordered"
                                               : "omp wait for lock";
  sink->begin_region(kOpenMpNesting, {name, nullptr, site}, asked);
  sink->end_region(kOpenMpNesting, now);
}

void pass_target(int kind, Endpoint endpoint, int device, Data* /*task*/, Data* /*target_task*/,
                 Data* target, const void* site) {
  const auto plain = static_cast<Target>(kind % 8);
  const char* name = plain == Target::kEnterData  ? "omp target enter data"
                     : plain == Target::kExitData ? "omp target exit data"
                     : plain == Target::kUpdate   ? "omp target update"
                                                  : "omp target";
  if (target != nullptr) *target = reinterpret_cast<std::uintptr_t>(site);
  this_thread.pass(endpoint, Construct::kTarget, name, site);
  if (endpoint == Endpoint::kBegin) this_thread.annotate("device", device);
}

// The target construct's, because the operations' own sites can be within the runtime.
const void* site_of(const Data* target) {
  return target != nullptr ? reinterpret_cast<const void*>(*target) : nullptr;
}

void pass_data_operation(Endpoint endpoint, Data* /*target_task*/, Data* target,
                         std::uint64_t* /*id*/, int kind, void* /*from*/, int /*from_device*/,
                         void* /*to*/, int /*to_device*/, std::size_t bytes, const void* /*site*/) {
  const auto plain = static_cast<DataOperation>(kind % 16);
  const char* name = plain == DataOperation::kToDevice     ? "omp target copy to device"
                     : plain == DataOperation::kFromDevice ? "omp target copy from device"
                     : plain == DataOperation::kAllocate   ? "omp target allocation"
                     : plain == DataOperation::kDelete     ? "omp target release"
                                                           : nullptr;
  if (name == nullptr) return;
  this_thread.pass(endpoint, Construct::kTarget, name, site_of(target));
  if (endpoint == Endpoint::kBegin) this_thread.annotate(annotation_key::kBytes, bytes);
}

void pass_kernel(Endpoint endpoint, Data* target, std::uint64_t* /*id*/, unsigned /*teams*/) {
  this_thread.pass(endpoint, Construct::kTarget, region_prefix::kTargetKernel, site_of(target));
}

int initialize(Lookup lookup, int /*initial_device*/, Data* /*tool*/) {
  const auto set_callback = reinterpret_cast<SetCallback>(lookup("ompt_set_callback"));
  if (set_callback == nullptr) return 0;
  sink->send_memory_map();
  const auto runtime = probe::Module::containing(reinterpret_cast<const void*>(lookup));
  if (*runtime.path() != '\0') runtimes_code = runtime.code();
  const auto set = [&](Callback event, auto* callback) {
    set_callback(event, reinterpret_cast<Function>(callback));
  };
  set(Callback::kParallelBegin, begin_parallel);
  set(Callback::kParallelEnd, end_parallel);
  set(Callback::kImplicitTask, pass_implicit_task);
  set(Callback::kSyncRegionWait, pass_wait);
  set(Callback::kWork, pass_work);
  set(Callback::kMasked, pass_masked);
  set(Callback::kTaskCreate, create_task);
  set(Callback::kTaskSchedule, switch_tasks);
  set(Callback::kMutexAcquire, ask_for_mutex);
  set(Callback::kMutexAcquired, get_mutex);
  set(Callback::kTarget, pass_target);
  set(Callback::kTargetDataOperation, pass_data_operation);
  set(Callback::kTargetSubmit, pass_kernel);
  return 1;
}

}  // namespace

extern "C" [[gnu::visibility("default")]] Tool* ompt_start_tool(unsigned /*version*/,
                                                                const char* /*runtime*/) {
  static Tool tool = {initialize, [](Data* /*tool*/) {}, 0};
  // LLVM's runtime would next try Archer, without which ThreadSanitizer reports false races.
  const bool needs_archer = dlsym(RTLD_DEFAULT, "__tsan_init") != nullptr;
  dlerror();
  sink = probe::find_marker_sink();
  return sink != nullptr && !needs_archer && sink->settings().traces &&
                 sink->settings().categories.has(Category::kOpenMp)
             ? &tool
             : nullptr;
}

}  // namespace ringside::ompt
