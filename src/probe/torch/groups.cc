// Hooks PyTorch's process groups, and the calls of those on Gloo. The hooks are below Python and
// the dispatcher, so they see the calls of DDP and of compiled code, and torch.compile does not see
// them.
#include <unistd.h>

#include <bit>
#include <cstdio>

#include "base/machine.h"
#include "probe/api/group_name.h"
#include "probe/api/handle_table.h"
#include "probe/hooks/libraries.h"
#include "probe/hooks/redirect.h"
#include "probe/torch/calls.h"
#include "probe/torch/hook.h"

namespace ringside::probe::torch {
namespace {

// What a thread has made of the process group that it is making. The names come last.
struct NewGroup {
  Rendezvous place;
  const void* gloo = nullptr;
  std::uint64_t gloo_store = 0;
  std::array<char, 24> name{};
};
constinit thread_local NewGroup new_group;

// The collective that a thread is posting. Gloo makes some out of others, or of several.
struct Posting {
  Group group;
  Call call;
};
constinit thread_local const Posting* posting = nullptr;

// Stands for the default group where that has no Gloo, so that its ranks are known to be one job
// even before its back end has connected them.
const char default_group = 0;

// By the address of the ProcessGroup.
HandleTable<GroupName, 4096> group_names;

int (*source_of_receive)(const void*) = nullptr;

template <class... Options>
void construct_process_group(void (*real)(void*, const Pointer*, int, int, Options...), void* group,
                             const Pointer* store, int rank, int size, Options... options) {
  const Rendezvous place{id_of_store(store->words[0]), rank, size};
  // A split makes the back end before the group, on the same store.
  const bool has_back_end = new_group.gloo_store == place.id;
  new_group = {place, has_back_end ? new_group.gloo : nullptr};
  if (const GroupName* stale = group_names.find(reinterpret_cast<std::uintptr_t>(group))) {
    group_names.erase(*stale);
  }
  real(group, store, rank, size, options...);
}

void construct(void (*real)(void*, const Pointer*, int, int, void*), void* group,
               const Pointer* store, int rank, int size, void* options) {
  if (size < 2 || !can_watch_exceptions()) return real(group, store, rank, size, options);
  new_group.gloo_store = id_of_store(store->words[0]);
  const Rendezvous place{hash_pair(new_group.gloo_store, size), rank, size};
  const std::uint64_t serial = begin_creation({~place.id, rank, size});
  in_recorded_call([&] { real(group, store, rank, size, options); },
                   [&](auto error) {
                     if (!error) open_group(group, place);
                     end_blocking_call(serial, error);
                   });
  new_group.gloo = group;
}

void set_name(void (*real)(void*, const OldString*), void* group, const OldString* name) {
  std::snprintf(new_group.name.data(), new_group.name.size(), "group %.16s", name->text);
  real(group, name);
}

void set_description(void (*real)(void*, const OldString*), void* group,
                     const OldString* description) {
  NewGroup made = std::exchange(new_group, {});
  const std::string_view text = description->text;
  if (made.gloo == nullptr && text == "default_pg" && made.place.size > 1 &&
      is_shared_store(made.place.id) && can_watch_exceptions()) {
    close_group(&default_group);
    open_group(made.gloo = &default_group, made.place);
  }
  GroupName name{};
  assign_text(name, text != "undefined" ? text : text_of(made.name));
  name_group(made.gloo, name.data());
  group_names.put(reinterpret_cast<std::uintptr_t>(group), name);
  real(group, description);
}

Pointer get_back_end(Pointer (*real)(void*, std::int8_t), void* group, std::int8_t device_type) {
  last_group_name = group_names.find(reinterpret_cast<std::uintptr_t>(group));
  return real(group, device_type);
}

void unregister_all(void (*real)()) {
  close_group(&default_group);
  real();
}

// destroy_process_group leaves a group's connections open for as long as anything refers to it.
void destroy(void (*real)(void*), void* group) {
  const std::optional<Group> known = find_group(group);
  if (!known) return real(group);
  const std::uint64_t serial = begin_destruction(*known);
  // Before its peers can notice.
  close_group(group);
  real(group);
  end_blocking_call(serial, std::nullopt);
}

// A group that is reconfigured has other members from then on.
void reconnect(void (*real)(void*, int, int, const void*), void* group, int rank, int size,
               const void* store) {
  close_group(group);
  real(group, rank, size, store);
}

template <auto Describe>
struct Collective;

// The call is only described here. It is recorded if it gets as far as the group's queue.
template <class... Arguments, Call (*Describe)(const Rendezvous&, Arguments...)>
struct Collective<Describe> {
  static Pointer handle(Pointer (*real)(void*, Arguments...), void* group, Arguments... arguments) {
    const std::optional<Group> known = posting == nullptr ? find_group(group) : std::nullopt;
    if (!known) return real(group, arguments...);
    Posting own{*known, Describe(known->place, arguments...)};
    own.call.arguments.site = site_here();
    posting = &own;
    Pointer work;
    watch([&] { work = real(group, arguments...); },
          [&](std::string_view error) {
            posting = nullptr;
            note_refusal(own.group, own.call, error);
          });
    posting = nullptr;
    return work;
  }
};

// Every collective comes here, also one that is newer than the table of hooks.
void enqueue(void (*real)(void*, Pointer*), void* group, Pointer* work) {
  if (posting != nullptr) {
    post(work->words[0], posting->group, posting->call);
  } else if (const std::optional<Group> known = find_group(group)) {
    post(work->words[0], *known, {{.site = site_here()}});
  }
  real(group, work);
}

void finish_work(void (*real)(void*), void* work) {
  finish(work);
  real(work);
}

void fail_work(void (*real)(void*, const void*), void* work, const void* error) {
  const std::string_view what = can_watch_exceptions() ? describe_exception(error) : "";
  // Gloo's errors begin with their place. Any other is the rank's own, and no wait for its peers.
  fail(work, summary_of(what), what.starts_with('['));
  real(work, error);
}

bool wait_for_collective(bool (*real)(void*, std::int64_t), void* work, std::int64_t timeout) {
  note_wait(work);
  return real(work, timeout);
}

// It is made of sends and receives, on the calling thread.
void monitored_barrier(void (*real)(void*, const void*, bool), void* group, const void* options,
                       bool waits_for_all) {
  const std::optional<Group> known = find_group(group);
  if (!known) return real(group, options, waits_for_all);
  post(options, *known,
       {{.function = Function::kMonitoredBarrier,
         .datatype = DataType::kBytes,
         .site = site_here()}});
  in_recorded_call([&] { real(group, options, waits_for_all); },
                   [&](auto error) { error ? fail(options, *error) : finish(options); });
}

Pointer note_message(const void* group, const Pointer& work, Call call) {
  if (const std::optional<Group> known = is_in_recorded_call ? std::nullopt : find_group(group)) {
    call.arguments.site = site_here();
    post(work.words[0], *known, call);
  }
  return work;
}

template <Function Which>
Pointer post_message(Pointer (*real)(void*, const Tensors&, int, int), void* group,
                     const Tensors& tensors, int peer, int tag) {
  const Pointer work = real(group, tensors, peer, tag);
  return note_message(group, work, message(Which, tensors, peer, tag));
}

Pointer receive_from_any(Pointer (*real)(void*, const Tensors&, int), void* group,
                         const Tensors& tensors, int tag) {
  const Pointer work = real(group, tensors, tag);
  return note_message(group, work, message(Function::kRecv, tensors, -1, tag));
}

// Gloo tells of a message's end only here.
template <bool IsReceive>
bool wait_for_message(bool (*real)(void*, std::int64_t), void* work, std::int64_t timeout) {
  if (is_in_recorded_call || !note_wait(work)) return real(work, timeout);
  bool is_complete = false;
  watch([&] { is_complete = real(work, timeout); },
        [&](std::string_view error) { fail(work, error); });
  finish(work, IsReceive && is_complete ? source_of_receive(work) : -1);
  return is_complete;
}

// A build that binds its own calls early would pass the hooks by, and no call would seem to end.
bool looks_up_all(const Module& library, std::span<const HookEntry> hooks) {
  std::uint32_t found = 0;
  const std::string_view prefix = kInGloo;
  library.for_each_reference([&](const char* name, void** /*place*/) {
    if (std::strncmp(name, kInGloo, prefix.size()) != 0) return;
    for (std::size_t index = 0; index < hooks.size(); ++index) {
      found |= std::strcmp(name + prefix.size(), hooks[index].name) == 0 ? 1U << index : 0;
    }
  });
  return std::popcount(found) == std::ssize(hooks);
}

}  // namespace
}  // namespace ringside::probe::torch

namespace ringside::probe {

void hook_torch(const Module& library) {
  using namespace torch;
  // Only one copy of the library can have these hooks, and one that is refused is told of once.
  static bool has_tried = false;
  if (std::exchange(has_tried, true)) return;

  // clang-format off
  const HookEntry constructor =
      entry<"C1ERKN3c1013intrusive_ptrINS_5StoreENS1_6detail34intrusive_target_default_null_typeIS3_EEEEiiNS2_INS0_7OptionsENS5_ISA_EEEE", construct>();
  const std::array essential = {
      entry<"7enqueueEN3c1013intrusive_ptrINS0_9AsyncWorkENS1_6detail34intrusive_target_default_null_typeIS3_EEEE", enqueue>(),
      entry<"9AsyncWork14finishWorkGlooEv", finish_work>(),
      entry<"9AsyncWork19finishWorkGlooErrorERKNSt15__exception_ptr13exception_ptrE", fail_work>(),
  };
  // Some have been renamed, and a release has only one of their names.
  const std::array of_gloo = {
      entry<"9allreduceERSt6vectorIN2at6TensorESaIS3_EERKNS_16AllreduceOptionsE", Collective<all_reduce>::handle>(),
      entry<"16allreduce_sparseERSt6vectorIN2at6TensorESaIS3_EERKNS_16AllreduceOptionsE", Collective<all_reduce>::handle>(),
      entry<"19allreduce_coalescedERSt6vectorIN2at6TensorESaIS3_EERKNS_25AllreduceCoalescedOptionsE", Collective<all_reduce_coalesced>::handle>(),
      entry<"9broadcastERSt6vectorIN2at6TensorESaIS3_EERKNS_16BroadcastOptionsE", Collective<broadcast>::handle>(),
      entry<"6reduceERSt6vectorIN2at6TensorESaIS3_EERKNS_13ReduceOptionsE", Collective<reduce>::handle>(),
      entry<"9allgatherERSt6vectorIS1_IN2at6TensorESaIS3_EESaIS5_EERS5_RKNS_16AllgatherOptionsE", Collective<all_gather>::handle>(),
      entry<"19allgather_coalescedERSt6vectorIS1_IN2at6TensorESaIS3_EESaIS5_EERS5_RKNS_16AllgatherOptionsE", Collective<all_gather>::handle>(),
      entry<"31allgather_into_tensor_coalescedERSt6vectorIN2at6TensorESaIS3_EES6_RKNS_16AllgatherOptionsE", Collective<all_gather>::handle>(),
      entry<"27all_gather_single_coalescedERSt6vectorIN2at6TensorESaIS3_EES6_RKNS_16AllgatherOptionsE", Collective<all_gather>::handle>(),
      entry<"15_allgather_baseERN2at6TensorES3_RKNS_16AllgatherOptionsE", Collective<all_gather_single>::handle>(),
      entry<"17all_gather_singleERN2at6TensorES3_RKNS_16AllgatherOptionsE", Collective<all_gather_single>::handle>(),
      entry<"6gatherERSt6vectorIS1_IN2at6TensorESaIS3_EESaIS5_EERS5_RKNS_13GatherOptionsE", Collective<gather>::handle>(),
      entry<"7scatterERSt6vectorIN2at6TensorESaIS3_EERS1_IS5_SaIS5_EERKNS_14ScatterOptionsE", Collective<scatter>::handle>(),
      entry<"14reduce_scatterERSt6vectorIN2at6TensorESaIS3_EERS1_IS5_SaIS5_EERKNS_20ReduceScatterOptionsE", Collective<reduce_scatter>::handle>(),
      entry<"20_reduce_scatter_baseERN2at6TensorES3_RKNS_20ReduceScatterOptionsE", Collective<reduce_scatter_single>::handle>(),
      entry<"21reduce_scatter_singleERN2at6TensorES3_RKNS_20ReduceScatterOptionsE", Collective<reduce_scatter_single>::handle>(),
      entry<"31reduce_scatter_tensor_coalescedERSt6vectorIN2at6TensorESaIS3_EES6_RKNS_20ReduceScatterOptionsE", Collective<reduce_scatter_coalesced>::handle>(),
      entry<"31reduce_scatter_single_coalescedERSt6vectorIN2at6TensorESaIS3_EES6_RKNS_20ReduceScatterOptionsE", Collective<reduce_scatter_coalesced>::handle>(),
      entry<"8alltoallERSt6vectorIN2at6TensorESaIS3_EES6_RKNS_15AllToAllOptionsE", Collective<all_to_all>::handle>(),
      entry<"13alltoall_baseERN2at6TensorES3_RSt6vectorIlSaIlEES7_RKNS_15AllToAllOptionsE", Collective<all_to_all_single>::handle>(),
      entry<"17all_to_all_singleERN2at6TensorES3_RSt6vectorIlSaIlEES7_RKNS_15AllToAllOptionsE", Collective<all_to_all_single>::handle>(),
      entry<"7barrierERKNS_14BarrierOptionsE", Collective<barrier>::handle>(),
      entry<"16monitoredBarrierERKNS_14BarrierOptionsEb", monitored_barrier>(),
      entry<"4sendERSt6vectorIN2at6TensorESaIS3_EEii", post_message<Function::kSend>>(),
      entry<"4recvERSt6vectorIN2at6TensorESaIS3_EEii", post_message<Function::kRecv>>(),
      entry<"13recvAnysourceERSt6vectorIN2at6TensorESaIS3_EEi", receive_from_any>(),
      entry<"8SendWork4waitENSt6chrono8durationIlSt5ratioILl1ELl1000EEEE", wait_for_message<false>>(),
      entry<"8RecvWork4waitENSt6chrono8durationIlSt5ratioILl1ELl1000EEEE", wait_for_message<true>>(),
      entry<"15connectContextsEiiRKN3c1013intrusive_ptrINS_5StoreENS1_6detail34intrusive_target_default_null_typeIS3_EEEE", reconnect>(),
      entry<"D0Ev", destroy>(),
      entry<"D1Ev", destroy>(),
      entry<"D2Ev", destroy>(),
  };
  const std::array of_all_groups = {
      entry<"4Work4waitENSt6chrono8durationIlSt5ratioILl1ELl1000EEEE", wait_for_collective>(),
      entry<"12ProcessGroupC1ERKN3c1013intrusive_ptrINS_5StoreENS1_6detail34intrusive_target_default_null_typeIS3_EEEEiiNS2_INS0_7OptionsENS5_ISA_EEEE", construct_process_group<const void*>>(),
      entry<"12ProcessGroupC1EN3c1013intrusive_ptrINS_5StoreENS1_6detail34intrusive_target_default_null_typeIS3_EEEEii", construct_process_group<>>(),
      entry<"12ProcessGroup12setGroupNameERKNSt7__cxx1112basic_stringIcSt11char_traitsIcESaIcEEE", set_name>(),
      entry<"12ProcessGroup12setGroupNameERKSs", set_name>(),
      entry<"12ProcessGroup12setGroupDescERKNSt7__cxx1112basic_stringIcSt11char_traitsIcESaIcEEE", set_description>(),
      entry<"12ProcessGroup12setGroupDescERKSs", set_description>(),
      entry<"12ProcessGroup10getBackendEN3c1010DeviceTypeE", get_back_end>(),
      entry<"29unregister_all_process_groupsEv", unregister_all>(),
  };
  // clang-format on
  source_of_receive =
      library.find<int(const void*)>("_ZNK4c10d16ProcessGroupGloo8RecvWork10sourceRankEv");
  if (!find_tensor_functions(library) || source_of_receive == nullptr ||
      !constructor.is_defined_by(library, kInGloo) || !looks_up_all(library, essential)) {
    dprintf(STDERR_FILENO,
            "ringside: torch.distributed is not recorded: %s is of a release or build of PyTorch "
            "that this Ringside does not know\n",
            library.path());
    return;
  }
  constructor.install(library, kInGloo);
  for (const HookEntry& hook : essential) hook.install(library, kInGloo);
  for (const HookEntry& hook : of_gloo) hook.install(library, kInGloo);
  for (const HookEntry& hook : of_all_groups) hook.install(library, kInC10d);
  hook_stores(library);
  hook_autograd(library);
  rebind_references(library);
}

}  // namespace ringside::probe
