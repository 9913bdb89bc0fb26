// The hooks in front of NCCL and RCCL. The signatures are those of NCCL's nccl.h and
// nccl_device/core.h, and of RCCL's rccl.h for what only it has.
#include <vector>

#include "probe/api/tracer.h"
#include "probe/hooks/hook.h"
#include "probe/hooks/libraries.h"

namespace ringside::probe {
namespace {

using Kind = BlockingCall::Kind;
using Communicator = void*;
using Stream = void*;

// The one argument that is not a word.
struct UniqueId {
  std::array<char, 128> bytes;
};

// ncclWaitSignalDesc_t.
struct SignalWait {
  int count, peer, signal, context;
};

template <class... Arguments>
[[gnu::always_inline]] inline int communicate(const Hook& hook, const DataCall& call,
                                              Arguments... arguments) {
  enter_data_call(hook, {&call, 1});
  const int result = hook.call(arguments...);
  leave_data_call(hook, result);
  return result;
}

// `Rest` is what follows the stream: the configuration of a …Config form, or RCCL's bias.
template <Function Which, class... Rest>
[[gnu::hot]] int reducing(const Hook& hook, const void* from, void* to, std::size_t count, int type,
                          int reduction, Communicator among, Stream on, Rest... rest) {
  return communicate(hook, {Which, among, on, from, to, count, type, -1, reduction}, from, to,
                     count, type, reduction, among, on, rest...);
}

template <Function Which, class... Rest>
int rooted(const Hook& hook, const void* from, void* to, std::size_t count, int type, int root,
           Communicator among, Stream on, Rest... rest) {
  return communicate(hook, {Which, among, on, from, to, count, type, root}, from, to, count, type,
                     root, among, on, rest...);
}

template <Function Which, class... Rest>
[[gnu::hot]] int among_all(const Hook& hook, const void* from, void* to, std::size_t count,
                           int type, Communicator among, Stream on, Rest... rest) {
  return communicate(hook, {Which, among, on, from, to, count, type}, from, to, count, type, among,
                     on, rest...);
}

template <Function Which>
[[gnu::hot]] int with_one_buffer(const Hook& hook, void* buffer, std::size_t count, int type,
                                 int peer, Communicator among, Stream on) {
  return communicate(hook, {Which, among, on, buffer, buffer, count, type, peer}, buffer, count,
                     type, peer, among, on);
}

template <class... Rest>
int reduce(const Hook& hook, const void* from, void* to, std::size_t count, int type, int reduction,
           int root, Communicator among, Stream on, Rest... rest) {
  return communicate(hook, {Function::kReduce, among, on, from, to, count, type, root, reduction},
                     from, to, count, type, reduction, root, among, on, rest...);
}

int all_to_all_uneven(const Hook& hook, const void* from, const std::size_t* send_counts,
                      const std::size_t* send_places, void* to, const std::size_t* receive_counts,
                      const std::size_t* receive_places, int type, Communicator among, Stream on) {
  DataCall call{Function::kAllToAll, among, on, from, to, 0, type};
  call.send_counts = send_counts;
  call.receive_counts = receive_counts;
  return communicate(hook, call, from, send_counts, send_places, to, receive_counts, receive_places,
                     type, among, on);
}

int put_signal(const Hook& hook, const void* from, std::size_t count, int type, int peer,
               void* window, std::size_t offset, int signal, int context, unsigned flags,
               Communicator among, Stream on) {
  DataCall call{Function::kPutSignal, among, on, from, nullptr, count, type, peer};
  call.signals = 1;
  return communicate(hook, call, from, count, type, peer, window, offset, signal, context, flags,
                     among, on);
}

int signal_peer(const Hook& hook, int peer, int signal, int context, unsigned flags,
                Communicator among, Stream on) {
  DataCall call{.function = Function::kSignal, .communicator = among, .stream = on, .peer = peer};
  call.signals = 1;
  return communicate(hook, call, peer, signal, context, flags, among, on);
}

int wait_for_signals(const Hook& hook, int count, const SignalWait* waits, Communicator among,
                     Stream on) {
  std::vector<DataCall> calls;
  for (int index = 0; waits != nullptr && index < count; ++index) {
    calls.push_back({.function = Function::kWaitSignal,
                     .communicator = among,
                     .stream = on,
                     .peer = waits[index].peer,
                     .signals = waits[index].count});
  }
  enter_data_call(hook, calls);
  const int result = hook.call(count, waits, among, on);
  leave_data_call(hook, result);
  return result;
}

[[gnu::hot]] int start_group(const Hook& hook) {
  enter_group_start();
  const int result = hook.call();
  leave_group_start();
  return result;
}

// Only a simulation has a parameter.
template <class... Simulation>
[[gnu::hot]] int end_group(const Hook& hook, Simulation... simulation) {
  constexpr bool kIsSimulated = sizeof...(Simulation) > 0;
  enter_group_end(kIsSimulated);
  const int result = hook.call(simulation...);
  leave_group_end(hook, kIsSimulated, result);
  return result;
}

// From 8 nodes, RCCL 2.30 splits each new communicator for its hierarchical AllGather, and later
// destroys the parts, on threads of its own (src/init.cc).
bool is_made_by_rccl(const Hook& hook, Kind kind) {
  if (kind != Kind::kSplit && kind != Kind::kDestroy) return false;
  const Module library = Module::containing(hook.real);
  return library.contains(hook.return_address) && library.defines("ncclAllToAllv");
}

template <class... Arguments>
int block(const Hook& hook, const BlockingCall& call, Arguments... arguments) {
  if (is_made_by_rccl(hook, call.kind)) return hook.call(arguments...);
  enter_blocking_call(hook, call);
  const int result = hook.call(arguments...);
  leave_blocking_call(result);
  return result;
}

template <class... Rest>
int init_rank(const Hook& hook, Communicator* created, int size, UniqueId id, int rank,
              Rest... rest) {
  return block(
      hook,
      {.kind = Kind::kInitRank, .created = created, .unique_id = &id, .size = size, .rank = rank},
      created, size, id, rank, rest...);
}

int init_scalable(const Hook& hook, Communicator* created, int size, int rank, int id_count,
                  UniqueId* ids, void* config) {
  return block(hook,
               {.kind = Kind::kInitRank,
                .created = created,
                .unique_id = id_count > 0 ? ids : nullptr,
                .size = size,
                .rank = rank},
               created, size, rank, id_count, ids, config);
}

int init_all(const Hook& hook, Communicator* created, int size, const int* devices) {
  return block(hook, {.kind = Kind::kInitAll, .created = created, .size = size}, created, size,
               devices);
}

int split(const Hook& hook, Communicator parent, int color, int key, Communicator* created,
          void* config) {
  return block(hook,
               {.kind = Kind::kSplit, .communicator = parent, .created = created, .color = color},
               parent, color, key, created, config);
}

int shrink(const Hook& hook, Communicator parent, const int* excluded, int count,
           Communicator* created, void* config, int flags) {
  const std::size_t known_count = excluded != nullptr ? std::max(count, 0) : 0;
  return block(hook,
               {.kind = Kind::kShrink,
                .communicator = parent,
                .created = created,
                .excluded = {excluded, known_count}},
               parent, excluded, count, created, config, flags);
}

int grow(const Hook& hook, Communicator parent, int size, const UniqueId* id, int rank,
         Communicator* created, void* config) {
  return block(
      hook,
      {.kind = Kind::kGrow, .communicator = parent, .created = created, .size = size, .rank = rank},
      parent, size, id, rank, created, config);
}

template <Kind Which, class... Rest>
int managing(const Hook& hook, Communicator communicator, Rest... rest) {
  return block(hook, {.kind = Which, .communicator = communicator}, communicator, rest...);
}

int get_async_error(const Hook& hook, Communicator communicator, int* state) {
  const int result = hook.call(communicator, state);
  if (result == 0 && state != nullptr) note_state(hook, communicator, *state);
  return result;
}

template <int Instance>
void install_table(const Module& library, const char* prefix) {
  using enum Function;
  using Config = const void*;
  // clang-format off
  const std::array table = {
      hook_entry<"ncclAllReduce", reducing<kAllReduce>, Instance>(),
      hook_entry<"ncclAllReduceConfig", reducing<kAllReduce, Config>, Instance>(),
      hook_entry<"ncclAllReduceWithBias", reducing<kAllReduce, const void*>, Instance>(),
      hook_entry<"ncclReduceScatter", reducing<kReduceScatter>, Instance>(),
      hook_entry<"ncclReduceScatterConfig", reducing<kReduceScatter, Config>, Instance>(),
      hook_entry<"ncclReduce", reduce<>, Instance>(),
      hook_entry<"ncclReduceConfig", reduce<Config>, Instance>(),
      hook_entry<"ncclBcast", with_one_buffer<kBroadcast>, Instance>(),
      hook_entry<"ncclBroadcast", rooted<kBroadcast>, Instance>(),
      hook_entry<"ncclBroadcastConfig", rooted<kBroadcast, Config>, Instance>(),
      hook_entry<"ncclGather", rooted<kGather>, Instance>(),
      hook_entry<"ncclGatherConfig", rooted<kGather, Config>, Instance>(),
      hook_entry<"ncclScatter", rooted<kScatter>, Instance>(),
      hook_entry<"ncclScatterConfig", rooted<kScatter, Config>, Instance>(),
      hook_entry<"ncclAllGather", among_all<kAllGather>, Instance>(),
      hook_entry<"ncclAllGatherConfig", among_all<kAllGather, Config>, Instance>(),
      hook_entry<"ncclAlltoAll", among_all<kAllToAll>, Instance>(),
      hook_entry<"ncclAlltoAllConfig", among_all<kAllToAll, Config>, Instance>(),
      hook_entry<"ncclAllToAll", among_all<kAllToAll>, Instance>(),
      hook_entry<"ncclAlltoAllv", all_to_all_uneven, Instance>(),
      hook_entry<"ncclAllToAllv", all_to_all_uneven, Instance>(),
      hook_entry<"ncclSend", with_one_buffer<kSend>, Instance>(),
      hook_entry<"ncclRecv", with_one_buffer<kRecv>, Instance>(),
      hook_entry<"ncclPutSignal", put_signal, Instance>(),
      hook_entry<"ncclSignal", signal_peer, Instance>(),
      hook_entry<"ncclWaitSignal", wait_for_signals, Instance>(),
      hook_entry<"ncclGroupStart", start_group, Instance>(),
      hook_entry<"ncclGroupEnd", end_group<>, Instance>(),
      hook_entry<"ncclGroupSimulateEnd", end_group<void*>, Instance>(),
      hook_entry<"ncclCommInitRank", init_rank<>, Instance>(),
      hook_entry<"ncclCommInitRankConfig", init_rank<Config>, Instance>(),
      hook_entry<"ncclCommInitRankScalable", init_scalable, Instance>(),
      hook_entry<"ncclCommInitAll", init_all, Instance>(),
      hook_entry<"ncclCommSplit", split, Instance>(),
      hook_entry<"ncclCommShrink", shrink, Instance>(),
      hook_entry<"ncclCommGrow", grow, Instance>(),
      hook_entry<"ncclCommFinalize", managing<Kind::kFinalize>, Instance>(),
      hook_entry<"ncclCommDestroy", managing<Kind::kDestroy>, Instance>(),
      hook_entry<"ncclCommAbort", managing<Kind::kAbort>, Instance>(),
      hook_entry<"ncclCommRevoke", managing<Kind::kRevoke, int>, Instance>(),
      hook_entry<"ncclCommSuspend", managing<Kind::kCollective, int>, Instance>(),
      hook_entry<"ncclCommResume", managing<Kind::kCollective>, Instance>(),
      hook_entry<"ncclCommWindowRegister", managing<Kind::kCollective, void*, std::size_t, void**, int>, Instance>(),
      hook_entry<"ncclDevCommCreate", managing<Kind::kCollective, const void*, void*>, Instance>(),
      hook_entry<"ncclCommWindowDeregister", managing<Kind::kLocal, void*>, Instance>(),
      hook_entry<"ncclDevCommDestroy", managing<Kind::kLocal, const void*>, Instance>(),
      hook_entry<"ncclCommRegister", managing<Kind::kLocal, void*, std::size_t, void**>, Instance>(),
      hook_entry<"ncclCommDeregister", managing<Kind::kLocal, void*>, Instance>(),
      hook_entry<"ncclCommGetAsyncError", get_async_error, Instance>()};
  // clang-format on
  for (const HookEntry& entry : table) entry.install(library, prefix);
}

// A process can have several copies of the library, as when it uses two frameworks.
constexpr std::array kInstallers = {install_table<0>, install_table<1>, install_table<2>,
                                    install_table<3>};

}  // namespace

void hook_nccl(const Module& library) {
  // An address within each copy that has hooks. One that has been unloaded makes room.
  static std::array<const void*, kInstallers.size()> copies{};
  const auto unused = std::find_if(copies.begin(), copies.end(), [](const void* address) {
    return !is_redirected(Module::containing(address), "ncclGroupEnd");
  });
  if (unused == copies.end()) return;
  *unused = library.find<void>("ncclCommUserRank");
  // The names for profilers are aliases, and so share the hooks.
  for (const char* prefix : {"", "p"}) kInstallers[unused - copies.begin()](library, prefix);
}

}  // namespace ringside::probe
