#include "import/stack_calls.h"

#include <set>

#include "base/types/frames.h"
#include "import/scan.h"

namespace ringside::importer {
namespace {

bool is_of_c10d(const StackFrame& frame) { return frame.file.ends_with("distributed_c10d.py"); }

std::optional<Function> function_in_mpi(std::span<const StackFrame> frames) {
  std::optional<Function> found;
  for (const StackFrame& frame : frames) {
    const std::string_view name = frame.function;
    if (name.starts_with("MPI_") || name.starts_with("PMPI_")) {
      found = has_any(name, {"MPI_Init", "MPI_Comm_split", "MPI_Comm_dup", "MPI_Comm_create"})
                  ? Function::kCreation
                  : function_named(has(name, "Neighbor") ? "" : name);
    } else if (!found && has_any(frame.module, {"/libmpi.", "/libmpich", "/libmpi_"})) {
      found = Function::kUnknown;
    }
  }
  return found;
}

std::optional<Function> function_in_native(std::span<const StackFrame> frames) {
  if (const std::optional<Function> function = function_in_mpi(frames)) return function;
  const auto calls = [&](std::initializer_list<std::string_view> parts) {
    return mentions(frames, &StackFrame::function, parts);
  };
  if (calls({"ncclCommInit", "ncclCommSplit"})) return Function::kCreation;
  if (calls({"c10d::Reducer::"})) return Function::kAllReduce;
  const bool waits_for_gpu =
      calls({"StreamSynchronize", "DeviceSynchronize", "EventSynchronize", "cuCtxSynchronize"}) ||
      mentions(frames, &StackFrame::module, {"/libcuda.so", "/libamdhip64.so"});
  const bool waits_for_ranks =
      calls({"c10d::", "gloo::"}) ||
      mentions(frames, &StackFrame::module, {"/libnccl.so", "/librccl.so"});
  return waits_for_gpu || waits_for_ranks ? std::optional(Function::kUnknown) : std::nullopt;
}

// A process group hands its collectives to Gloo's threads.
std::optional<Function> function_in_gloo(std::span<const StackFrame> frames) {
  for (const StackFrame& frame : frames) {
    std::string_view name;
    if (!frame.function.starts_with("gloo::") || !scan(frame.function, "gloo::{}", name)) continue;
    const Function function = function_named(name.substr(0, name.find_first_of("(<:")));
    if (function != Function::kUnknown && !is_point_to_point(function)) return function;
  }
  return std::nullopt;
}

// The root or the peer, which torch.distributed takes as a world rank.
int peer_in(std::span<const StackFrame> python) {
  int peer = -1;
  for (const StackFrame& frame : python) {
    if (is_of_c10d(frame) && is_rank(frame.peer)) peer = frame.peer;
  }
  return peer;
}

std::optional<Function> function_in_stacks(const Process& process) {
  const std::span<const StackFrame> frames(process.frames);
  // The autograd engine makes calls for the main thread, which waits for it.
  std::set<std::int32_t> threads;
  for (const StackFrame& frame : frames) {
    if (frame.thread_name.starts_with("pt_autograd")) threads.insert(frame.thread);
  }
  const auto python = frames_of_thread(frames, process.pid, Language::kPython);
  const auto native = frames_of_thread(frames, process.pid, Language::kNative);
  std::optional<Function> function = function_in_python(python);
  const auto consider = [&](std::optional<Function> other) {
    if (other && function.value_or(Function::kUnknown) == Function::kUnknown) function = other;
  };
  consider(function_in_native(native));
  for (const std::int32_t thread : threads) {
    consider(function_in_native(frames_of_thread(frames, thread, Language::kNative)));
  }
  consider(function_in_gloo(frames));
  // Without native frames, a backward pass that stands still most likely waits for its gradients.
  if (native.empty() && !python.empty() && python[0].file.ends_with("autograd/graph.py")) {
    consider(Function::kUnknown);
  }
  return function;
}

struct Look {
  int number = 0;
  RankData* rank = nullptr;
  // Of the call that it waits in.
  std::optional<Function> function;

  const Process& process() const { return rank->process; }
  std::span<const StackFrame> python() const {
    return frames_of_thread(process().frames, process().pid, Language::kPython);
  }
  bool has_native_frames() const {
    return !frames_of_thread(process().frames, process().pid, Language::kNative).empty();
  }
  bool is_repeated() const { return process().snapshot.first_taken != 0; }
  bool is_blocked() const {
    const ThreadRecord* main = process().threads.find(static_cast<std::uint32_t>(process().pid));
    return process().frozen || (is_repeated() ? process().snapshot.stays_blocked != 0
                                              : main != nullptr && main->is_blocked != 0);
  }
};

// A rank that runs may be polling for a message, or spinning until its GPU is done, which Python's
// frames alone do not show. So it counts as waiting if others run at the same line, or if some rank
// is blocked outside any call.
void find_hidden_waits(std::vector<Look>& looks) {
  std::map<std::pair<std::string_view, int>, int> running_at;
  const auto place_of = [](const Look& look) {
    return std::pair<std::string_view, int>(look.python()[0].file, look.python()[0].line);
  };
  bool has_blocked = false;
  for (const Look& look : looks) {
    if (look.function) continue;
    has_blocked = has_blocked || look.is_blocked();
    if (!look.is_blocked() && !look.python().empty()) ++running_at[place_of(look)];
  }
  const bool has_waits =
      std::ranges::any_of(looks, [](const Look& each) { return each.function.has_value(); });
  for (Look& look : looks) {
    if (look.function || look.is_blocked() || look.process().snapshot.worked_until != 0) continue;
    const bool is_in_step =
        !look.has_native_frames() && !look.python().empty() && running_at[place_of(look)] > 1;
    if (is_in_step || (has_blocked && has_waits && look.has_native_frames())) {
      look.function = Function::kUnknown;
    }
  }
}

// One look cannot tell, and its user has said that the job hangs.
bool stands_still(const std::vector<Look>& looks, JobData& job) {
  if (!looks[0].is_repeated() || job.has_calls()) return !job.is_moving;
  const auto waits = [](const Look& look) { return look.function.has_value(); };
  const auto gets_on = [&](const Look& look) {
    return waits(look) && look.process().snapshot.has_moved != 0;
  };
  if (job.is_moving ||
      2 * std::ranges::count_if(looks, gets_on) > std::ranges::count_if(looks, waits)) {
    return false;
  }
  if (job.stands_still || std::ranges::any_of(looks, &Look::is_blocked)) return true;
  if (std::ranges::any_of(looks, waits)) {
    job.doubt = "its ranks stay at one place, but keep running, as they also do in a tight loop";
  }
  return false;
}

// NCCL sleeps there until the graphs that have captured its calls are gone.
bool closes_under_graphs(const Process& process) {
  const auto native = frames_of_thread(process.frames, process.pid, Language::kNative);
  return mentions(native, &StackFrame::function, {"commDestroySync"}) &&
         mentions(native, &StackFrame::function, {"pthread_cond_wait"});
}

void add_call(const Look& look, Function function, int server) {
  if (closes_under_graphs(look.process())) {
    look.rank->process.reports_stall = true;
    look.rank->process.blocking_calls.push_back({.name = "ncclCommDestroy",
                                                 .action = ApiAction::kDestroy,
                                                 .awaits = BlockingCall::Awaits::kGraphs});
    return;
  }
  const StackSnapshot& snapshot = look.process().snapshot;
  Operation& call = look.rank->add_wait(
      unknown_group(), function, look.is_repeated() ? snapshot.taken - snapshot.first_taken : 0);
  call.evidence = Evidence::kStack;
  call.datatype = DataType::kBytes;
  call.site = look.rank->add_site(look.python());
  call.thread = look.process().pid;
  if (is_point_to_point(function) || has_root(function)) call.peer = peer_in(look.python());
  // A native stack has no arguments. Workers that wait for data wait for their server.
  if (call.peer < 0 &&
      is_among<Function::kBroadcast, Function::kScatter, Function::kRecv>(function)) {
    call.peer = server;
  }
}

}  // namespace

std::optional<Function> function_in_python(std::span<const StackFrame> frames) {
  if (frames.empty()) return std::nullopt;
  const StackFrame& innermost = frames[0];
  if (innermost.function == "synchronize" && has(innermost.file, "torch/cuda/")) {
    return Function::kUnknown;
  }
  if (has_any(innermost.function, {"_verify_param_shape_across_processes", "_sync_params"})) {
    return Function::kUnknown;
  }
  if (!is_of_c10d(innermost) && !innermost.file.ends_with("distributed/rendezvous.py")) {
    return std::nullopt;
  }
  if (has_any(innermost.function, {"_new_process_group_helper", "_store_based_barrier",
                                   "_create_c10d_store", "init_process_group"})) {
    return Function::kCreation;
  }
  return function_named(has(innermost.function, "batch_") ? "" : innermost.function);
}

void add_calls_from_stacks(JobData& job) {
  std::vector<Look> looks;
  for (auto& [number, rank] : job.ranks) {
    if (rank.process.frames.empty() || std::ranges::any_of(rank.calls, &Operation::is_unfinished)) {
      continue;
    }
    looks.push_back({number, &rank, function_in_stacks(rank.process)});
  }
  if (looks.empty() || !stands_still(looks, job)) return;
  find_hidden_waits(looks);
  const auto server = std::ranges::find_if(looks, [](const Look& look) {
    return !look.function && look.process().snapshot.is_idle != 0;
  });
  const auto outside =
      std::ranges::count_if(looks, [](const Look& look) { return !look.function; });
  for (const Look& look : looks) {
    Process& process = look.rank->process;
    if (!process.sees_waits && *process.caveat == '\0') {
      process.caveat = look.is_repeated() ? "the job was watched only for a moment"
                                          : "one look cannot tell a stuck rank from a slow one";
    }
    // Without native frames, a line of the user's may be a wait for a request or for the GPU. That
    // leaves a choice unless it is the only rank that is not seen to wait.
    process.sees_waits |= look.has_native_frames() || outside == 1 ||
                          (!look.python().empty() && !is_users_frame(look.python()[0]));
    if (look.function) {
      add_call(look, look.function.value_or(Function::kUnknown),
               server != looks.end() ? server->number : -1);
    }
  }
}

}  // namespace ringside::importer
