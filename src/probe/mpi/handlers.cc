// Compiled once per family, which RINGSIDE_MPI_FAMILY names. Signatures come from its mpi.h.
#include "probe/mpi/completion.h"
#include "probe/mpi/families.h"
#include "probe/mpi/lifecycle.h"

namespace ringside::probe::mpi::RINGSIDE_MPI_FAMILY {
namespace {

std::uint64_t begin(const Hook& hook, const Communicator* communicator, const CallArguments& call) {
  if (communicator == nullptr || call.function == Function::kUnknown) return 0;
  return begin_blocking(*communicator, call, hook.return_address).serial;
}

// Runs `call` with a status, and ends the receive by it.
template <class Call>
int receive(const Hook& hook, const Communicator* communicator, const CallArguments& arguments,
            MPI_Status* status, Call call) {
  const std::uint64_t serial = begin(hook, communicator, arguments);
  MPI_Status own{};
  if (serial != 0 && status == MPI_STATUS_IGNORE) status = &own;
  const int result = call(status);
  if (serial != 0) {
    retract_if_refused(serial, result);
    Arrival arrival = result == MPI_SUCCESS ? arrival_of(*status) : Arrival();
    if (arguments.function == Function::kProbe) arrival.bytes = 0;
    finish(serial, arrival);
  }
  return note_result(hook, communicator, result);
}

enum class Form : std::uint8_t { kBlocking, kNonblocking, kPersistent };

template <class Operation, Form Which, class Signature>
struct Handler;

template <class Operation, Form Which, class... Arguments>
struct Handler<Operation, Which, int(Arguments...)> {
  [[gnu::flatten]] static int handle(const Hook& hook, Arguments... arguments) {
    const std::tuple all(arguments...);
    const Communicator* communicator =
        find_communicator(bits_of(std::get<Operation::kCommunicator>(all)));
    if (communicator == nullptr) return hook.call(arguments...);
    const CallArguments call = Operation::describe(communicator->place, arguments...);
    const std::uint64_t serial = Which == Form::kBlocking ? begin(hook, communicator, call) : 0;
    const int result = hook.call(arguments...);
    if constexpr (Which == Form::kBlocking) {
      finish_or_retract(serial, result);
    } else if (result == MPI_SUCCESS && call.function != Function::kUnknown) {
      add_request(bits_of(*std::get<sizeof...(Arguments) - 1>(all)), *communicator, call,
                  hook.return_address, Which == Form::kPersistent);
    }
    return note_result(hook, communicator, result);
  }
};

template <class Count>
int blocking_receive(const Hook& hook, void* data, Count count, MPI_Datatype type, int peer,
                     int tag, MPI_Comm handle, MPI_Status* status) {
  const Communicator* communicator = find_communicator(bits_of(handle));
  if (communicator == nullptr) return hook.call(data, count, type, peer, tag, handle, status);
  return receive(
      hook, communicator, message(Function::kRecv, bytes_of(count, type), peer, tag), status,
      [&](MPI_Status* kept) { return hook.call(data, count, type, peer, tag, handle, kept); });
}

template <class Count>
int send_and_receive(const Hook& hook, const void* from, Count sent, MPI_Datatype sent_type,
                     int target, int sent_tag, void* to, Count count, MPI_Datatype type, int source,
                     int tag, MPI_Comm handle, MPI_Status* status) {
  const auto call = [&](MPI_Status* kept) {
    return hook.call(from, sent, sent_type, target, sent_tag, to, count, type, source, tag, handle,
                     kept);
  };
  const Communicator* communicator = find_communicator(bits_of(handle));
  if (communicator == nullptr) return call(status);
  const std::uint64_t send = begin(
      hook, communicator, message(Function::kSend, bytes_of(sent, sent_type), target, sent_tag));
  const int result =
      receive(hook, communicator, message(Function::kRecv, bytes_of(count, type), source, tag),
              status, call);
  finish_or_retract(send, result);
  return result;
}

template <class Count>
int send_and_replace(const Hook& hook, void* data, Count count, MPI_Datatype type, int target,
                     int sent_tag, int source, int tag, MPI_Comm handle, MPI_Status* status) {
  const auto call = [&](MPI_Status* kept) {
    return hook.call(data, count, type, target, sent_tag, source, tag, handle, kept);
  };
  const Communicator* communicator = find_communicator(bits_of(handle));
  if (communicator == nullptr) return call(status);
  const std::uint64_t bytes = bytes_of(count, type);
  const std::uint64_t send =
      begin(hook, communicator, message(Function::kSend, bytes, target, sent_tag));
  const int result =
      receive(hook, communicator, message(Function::kRecv, bytes, source, tag), status, call);
  finish_or_retract(send, result);
  return result;
}

int look_for_message(const Hook& hook, int peer, int tag, MPI_Comm handle, MPI_Status* status) {
  return receive(hook, find_communicator(bits_of(handle)), message(Function::kProbe, 0, peer, tag),
                 status, [&](MPI_Status* kept) { return hook.call(peer, tag, handle, kept); });
}

// A matched probe takes the message, so it stands for the receive that follows it.
int take_message(const Hook& hook, int peer, int tag, MPI_Comm handle, MPI_Message* taken,
                 MPI_Status* status) {
  return receive(hook, find_communicator(bits_of(handle)), message(Function::kRecv, 0, peer, tag),
                 status,
                 [&](MPI_Status* kept) { return hook.call(peer, tag, handle, taken, kept); });
}

int take_message_if_there(const Hook& hook, int peer, int tag, MPI_Comm handle, int* found,
                          MPI_Message* taken, MPI_Status* status) {
  MPI_Status own{};
  if (status == MPI_STATUS_IGNORE) status = &own;
  const int result = hook.call(peer, tag, handle, found, taken, status);
  const Communicator* communicator = find_communicator(bits_of(handle));
  if (result == MPI_SUCCESS && *found != 0) {
    if (const std::uint64_t serial =
            begin(hook, communicator, message(Function::kRecv, 0, peer, tag))) {
      finish(serial, arrival_of(*status));
    }
  }
  return note_result(hook, communicator, result);
}

// The signature of a function's form for large counts, which are the arguments in these places. It
// is derived because the job's library may have such forms where our mpi.h has none.
template <class Signature, std::size_t... Counts>
struct Large;

template <class... Arguments, std::size_t... Counts>
struct Large<int(Arguments...), Counts...> {
  static constexpr bool is_count(std::size_t place) { return ((place == Counts) || ...); }

  // An array of displacements has MPI_Aint, which is as wide.
  template <class Narrow>
  using Wide = std::conditional_t<std::is_pointer_v<Narrow>, const MPI_Count*, MPI_Count>;

  template <std::size_t... Places>
  static auto widen(std::index_sequence<Places...>)
      -> int (*)(std::conditional_t<is_count(Places), Wide<Arguments>, Arguments>...);

  using Signature = std::remove_pointer_t<decltype(widen(std::index_sequence_for<Arguments...>()))>;
};

struct Range {
  std::uintptr_t begin = 0;
  std::uintptr_t size = 0;

  static Range of(const Module& module) {
    const auto segments = module.segments();
    const auto code = std::find_if(segments.begin(), segments.end(), [](const auto& segment) {
      return segment.p_type == PT_LOAD && (segment.p_flags & PF_X) != 0;
    });
    return code != segments.end() ? Range{module.base() + code->p_vaddr, code->p_memsz} : Range();
  }
  bool has(const void* address) const {
    return reinterpret_cast<std::uintptr_t>(address) - begin < size;
  }
};

Range librarys_code;
Range own_code;

template <auto Handle>
struct FromOutside;

// The library calls its own functions, sometimes as the last thing that it does.
template <class... Arguments, int (*Handle)(const Hook&, Arguments...)>
struct FromOutside<Handle> {
  static int handle(const Hook& hook, Arguments... arguments) {
    const bool is_inner =
        librarys_code.has(hook.return_address) || own_code.has(hook.return_address);
    return rarely(is_inner) ? hook.call(arguments...) : Handle(hook, arguments...);
  }
};

// Fortran's bindings and other tools call the name that begins with P, which may be a function of
// its own.
template <FunctionName Name, auto Handle>
void hook(const Module& library) {
  hook_entry<Name, FromOutside<Handle>::handle, 0>().install(library);
  hook_entry<Name, FromOutside<Handle>::handle, 1>().install(library, "P");
}

#if MPI_VERSION >= 4 && defined(MPICH)
#define RINGSIDE_CHECK_LARGE(name, ...) \
  static_assert(std::is_same_v<decltype(name##_c), __VA_ARGS__>);
#else
#define RINGSIDE_CHECK_LARGE(name, ...)
#endif
#define RINGSIDE_HOOK_ONE(name, form, operation) \
  hook<#name, Handler<operation, Form::form, decltype(name)>::handle>(library);
#define RINGSIDE_HOOK(name, form, operation, ...)                                              \
  RINGSIDE_HOOK_ONE(name, form, operation)                                                     \
  RINGSIDE_CHECK_LARGE(name, Large<decltype(name), __VA_ARGS__>::Signature)                    \
  hook<#name "_c",                                                                             \
       Handler<operation, Form::form, Large<decltype(name), __VA_ARGS__>::Signature>::handle>( \
      library);
#define RINGSIDE_HOOK_COLLECTIVE(blocking, nonblocking, operation, ...) \
  RINGSIDE_HOOK(blocking, kBlocking, operation, __VA_ARGS__)            \
  RINGSIDE_HOOK(nonblocking, kNonblocking, operation, __VA_ARGS__)
#define RINGSIDE_HOOK_SEND(blocking, nonblocking)                              \
  RINGSIDE_HOOK_COLLECTIVE(blocking, nonblocking, Message<Function::kSend>, 1) \
  RINGSIDE_HOOK(blocking##_init, kPersistent, Message<Function::kSend>, 1)
#define RINGSIDE_HOOK_CREATION(name) hook<#name, Creating<decltype(name)>::handle>(library);

void hook_collectives(const Module& library) {
  // clang-format off
  RINGSIDE_HOOK_ONE(MPI_Barrier, kBlocking, Barrier)
  RINGSIDE_HOOK_ONE(MPI_Ibarrier, kNonblocking, Barrier)
  RINGSIDE_HOOK_COLLECTIVE(MPI_Bcast, MPI_Ibcast, Broadcast, 1)
  RINGSIDE_HOOK_COLLECTIVE(MPI_Reduce, MPI_Ireduce, Reduce, 2)
  RINGSIDE_HOOK_COLLECTIVE(MPI_Allreduce, MPI_Iallreduce, ReduceForAll<Function::kAllReduce>, 2)
  RINGSIDE_HOOK_COLLECTIVE(MPI_Scan, MPI_Iscan, ReduceForAll<Function::kScan>, 2)
  RINGSIDE_HOOK_COLLECTIVE(MPI_Exscan, MPI_Iexscan, ReduceForAll<Function::kExclusiveScan>, 2)
  RINGSIDE_HOOK_COLLECTIVE(MPI_Reduce_scatter_block, MPI_Ireduce_scatter_block,
                           ReduceForAll<Function::kReduceScatter>, 2)
  RINGSIDE_HOOK_COLLECTIVE(MPI_Reduce_scatter, MPI_Ireduce_scatter, ReduceScatterUneven, 2)
  RINGSIDE_HOOK_COLLECTIVE(MPI_Gather, MPI_Igather, GatherOrScatter<Function::kGather>, 1, 4)
  RINGSIDE_HOOK_COLLECTIVE(MPI_Scatter, MPI_Iscatter, GatherOrScatter<Function::kScatter>, 1, 4)
  RINGSIDE_HOOK_COLLECTIVE(MPI_Allgather, MPI_Iallgather, AmongAll<Function::kAllGather>, 1, 4)
  RINGSIDE_HOOK_COLLECTIVE(MPI_Alltoall, MPI_Ialltoall, AmongAll<Function::kAllToAll>, 1, 4)
  RINGSIDE_HOOK_COLLECTIVE(MPI_Gatherv, MPI_Igatherv, GatherUneven, 1, 4, 5)
  RINGSIDE_HOOK_COLLECTIVE(MPI_Scatterv, MPI_Iscatterv, ScatterUneven, 1, 2, 5)
  RINGSIDE_HOOK_COLLECTIVE(MPI_Allgatherv, MPI_Iallgatherv, AllGatherUneven, 1, 4, 5)
  RINGSIDE_HOOK_COLLECTIVE(MPI_Alltoallv, MPI_Ialltoallv, AllToAllUneven, 1, 2, 5, 6)
  RINGSIDE_HOOK_COLLECTIVE(MPI_Alltoallw, MPI_Ialltoallw, AllToAllUneven, 1, 2, 5, 6)
  // clang-format on
}

void hook_messages(const Module& library) {
  // clang-format off
  RINGSIDE_HOOK_SEND(MPI_Send, MPI_Isend)
  RINGSIDE_HOOK_SEND(MPI_Ssend, MPI_Issend)
  RINGSIDE_HOOK_SEND(MPI_Bsend, MPI_Ibsend)
  RINGSIDE_HOOK_SEND(MPI_Rsend, MPI_Irsend)
  RINGSIDE_HOOK(MPI_Irecv, kNonblocking, Message<Function::kRecv>, 1)
  RINGSIDE_HOOK(MPI_Recv_init, kPersistent, Message<Function::kRecv>, 1)
  // clang-format on
  hook<"MPI_Recv", blocking_receive<int>>(library);
  hook<"MPI_Recv_c", blocking_receive<MPI_Count>>(library);
  hook<"MPI_Sendrecv", send_and_receive<int>>(library);
  hook<"MPI_Sendrecv_c", send_and_receive<MPI_Count>>(library);
  hook<"MPI_Sendrecv_replace", send_and_replace<int>>(library);
  hook<"MPI_Sendrecv_replace_c", send_and_replace<MPI_Count>>(library);
  hook<"MPI_Probe", look_for_message>(library);
  hook<"MPI_Mprobe", take_message>(library);
  hook<"MPI_Improbe", take_message_if_there>(library);
}

void hook_completions(const Module& library) {
  hook<"MPI_Start", start_one>(library);
  hook<"MPI_Startall", start_all>(library);
  hook<"MPI_Request_free", free_one>(library);
  hook<"MPI_Wait", Completing<>::one>(library);
  hook<"MPI_Waitall", Completing<>::all>(library);
  hook<"MPI_Waitany", Completing<>::any>(library);
  hook<"MPI_Waitsome", Completing<>::some>(library);
  hook<"MPI_Test", Completing<int*>::one>(library);
  hook<"MPI_Testall", Completing<int*>::all>(library);
  hook<"MPI_Testany", Completing<int*>::any>(library);
  hook<"MPI_Testsome", Completing<int*>::some>(library);
}

void hook_lifecycle(const Module& library) {
  hook<"MPI_Init", initialize<int*, char***>>(library);
  hook<"MPI_Init_thread", initialize<int*, char***, int, int*>>(library);
  hook<"MPI_Finalize", finalize>(library);
  hook<"MPI_Abort", abort_job>(library);
  hook<"MPI_Comm_set_name", set_name>(library);
  hook<"MPI_Comm_create_group", create_for_group>(library);
  // clang-format off
  RINGSIDE_HOOK_CREATION(MPI_Comm_dup)
  RINGSIDE_HOOK_CREATION(MPI_Comm_dup_with_info)
  RINGSIDE_HOOK_CREATION(MPI_Comm_split)
  RINGSIDE_HOOK_CREATION(MPI_Comm_split_type)
  RINGSIDE_HOOK_CREATION(MPI_Comm_create)
  RINGSIDE_HOOK_CREATION(MPI_Cart_create)
  RINGSIDE_HOOK_CREATION(MPI_Cart_sub)
  RINGSIDE_HOOK_CREATION(MPI_Graph_create)
  RINGSIDE_HOOK_CREATION(MPI_Dist_graph_create)
  RINGSIDE_HOOK_CREATION(MPI_Dist_graph_create_adjacent)
  // clang-format on
}

}  // namespace

void install_hooks(const Module& library) {
  // The handlers serve one library at a time.
  if (is_redirected(Module::containing(shared::load(in_library)), "PMPI_Init")) return;
  shared::store(in_library, library.find<const void>("PMPI_Init"));
  librarys_code = Range::of(library);
  own_code = Range::of(Module::containing(&own_code));
  hook_collectives(library);
  hook_messages(library);
  hook_completions(library);
  hook_lifecycle(library);
}

}  // namespace ringside::probe::mpi::RINGSIDE_MPI_FAMILY
