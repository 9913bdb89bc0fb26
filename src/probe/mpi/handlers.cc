// The table of MPI's hooks. It is compiled once per family, which RINGSIDE_MPI_FAMILY names.
#include "probe/mpi/collectives.h"
#include "probe/mpi/completion.h"
#include "probe/mpi/families.h"
#include "probe/mpi/files.h"
#include "probe/mpi/windows.h"

namespace ringside::probe::mpi::RINGSIDE_MPI_FAMILY {
namespace {

CodeRange librarys_code;
CodeRange own_code;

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
void hook_all_calls(const Module& library) {
  hook_entry<Name, Handle, 0>().install(library);
  hook_entry<Name, Handle, 1>().install(library, "P");
}

// The job's library may have functions that our mpi.h lacks, so the handlers spell out their
// signatures. A header that has them all checks those.
#if defined(MPICH) && MPI_VERSION >= 4
template <class Ours, class Theirs>
constexpr bool kStandsFor = std::is_same_v<Ours, Theirs> ||
                            (std::is_same_v<Ours, const void*> && std::is_pointer_v<Theirs>);

template <class... Ours, class... Theirs>
constexpr bool takes_the_same(int (* /*handle*/)(const Hook&, Ours...),
                              int (* /*function*/)(Theirs...)) {
  return (kStandsFor<Ours, Theirs> && ...);
}
#define RINGSIDE_CHECK(name, ...) static_assert(takes_the_same(__VA_ARGS__, decltype (&name)()));
#else
#define RINGSIDE_CHECK(name, ...)
#endif

// For a function that is newer than MPI 4.0, which that header may lack too.
#define RINGSIDE_HOOK_UNCHECKED(name, ...) \
  hook_all_calls<#name, FromOutside<__VA_ARGS__>::handle>(library)
#define RINGSIDE_HOOK(name, ...)                \
  do {                                          \
    RINGSIDE_CHECK(name, __VA_ARGS__)           \
    RINGSIDE_HOOK_UNCHECKED(name, __VA_ARGS__); \
  } while (false)
// Also hooks the form for large counts. The handler may name `Count`.
#define RINGSIDE_HOOK_COUNTED(name, ...)  \
  do {                                    \
    {                                     \
      using Count = int;                  \
      RINGSIDE_HOOK(name, __VA_ARGS__);   \
    }                                     \
    using Count = MPI_Count;              \
    RINGSIDE_HOOK(name##_c, __VA_ARGS__); \
  } while (false)
#define RINGSIDE_HOOK_COLLECTIVE(name, immediate, ...)                    \
  RINGSIDE_HOOK_COUNTED(name, Collective<__VA_ARGS__>::blocking);         \
  RINGSIDE_HOOK_COUNTED(immediate, Collective<__VA_ARGS__>::nonblocking); \
  RINGSIDE_HOOK_COUNTED(name##_init, Collective<__VA_ARGS__>::persistent)
#define RINGSIDE_HOOK_SEND(name, immediate, is_buffered)                                         \
  RINGSIDE_HOOK_COUNTED(name, blocking_send<Count, is_buffered>);                                \
  RINGSIDE_HOOK_COUNTED(immediate, request_message<Count, Function::kSend, false, is_buffered>); \
  RINGSIDE_HOOK_COUNTED(name##_init, request_message<Count, Function::kSend, true, is_buffered>)
// The second half of a split collective only waits for its own rank's data.
#define RINGSIDE_HOOK_ACCESS(verb, function)                                                       \
  RINGSIDE_HOOK_COUNTED(MPI_File_##verb##_all, Accessing<Count, function, MPI_Status*>::blocking); \
  RINGSIDE_HOOK_COUNTED(MPI_File_##verb##_all_begin, Accessing<Count, function>::blocking);        \
  RINGSIDE_HOOK_COUNTED(MPI_File_i##verb##_all, Accessing<Count, function>::nonblocking);          \
  RINGSIDE_HOOK_COUNTED(MPI_File_##verb##_ordered,                                                 \
                        Accessing<Count, function, MPI_Status*>::blocking);                        \
  RINGSIDE_HOOK_COUNTED(MPI_File_##verb##_ordered_begin, Accessing<Count, function>::blocking);    \
  RINGSIDE_HOOK_COUNTED(MPI_File_##verb##_at_all,                                                  \
                        AccessingAt<Count, function, MPI_Status*>::blocking);                      \
  RINGSIDE_HOOK_COUNTED(MPI_File_##verb##_at_all_begin, AccessingAt<Count, function>::blocking);   \
  RINGSIDE_HOOK_COUNTED(MPI_File_i##verb##_at_all, AccessingAt<Count, function>::nonblocking)

// An array that no handler reads.
using Array = const void*;
using Types = const MPI_Datatype*;

void hook_collectives(const Module& library) {
  using enum Function;
  RINGSIDE_HOOK(MPI_Barrier, Collective<barrier>::blocking);
  RINGSIDE_HOOK(MPI_Ibarrier, Collective<barrier>::nonblocking);
  RINGSIDE_HOOK(MPI_Barrier_init, Collective<barrier>::persistent);
  RINGSIDE_HOOK_COLLECTIVE(MPI_Bcast, MPI_Ibcast, broadcast<Count>);
  RINGSIDE_HOOK_COLLECTIVE(MPI_Reduce, MPI_Ireduce, reduce<Count>);
  RINGSIDE_HOOK_COLLECTIVE(MPI_Allreduce, MPI_Iallreduce, reduce_for_all<Count, kAllReduce>);
  RINGSIDE_HOOK_COLLECTIVE(MPI_Scan, MPI_Iscan, reduce_for_all<Count, kScan>);
  RINGSIDE_HOOK_COLLECTIVE(MPI_Exscan, MPI_Iexscan, reduce_for_all<Count, kExclusiveScan>);
  RINGSIDE_HOOK_COLLECTIVE(MPI_Reduce_scatter_block, MPI_Ireduce_scatter_block,
                           reduce_for_all<Count, kReduceScatter>);
  RINGSIDE_HOOK_COLLECTIVE(MPI_Reduce_scatter, MPI_Ireduce_scatter, reduce_scatter_unevenly<Count>);
  RINGSIDE_HOOK_COLLECTIVE(MPI_Gather, MPI_Igather, gather_or_scatter<Count, kGather>);
  RINGSIDE_HOOK_COLLECTIVE(MPI_Scatter, MPI_Iscatter, gather_or_scatter<Count, kScatter>);
  RINGSIDE_HOOK_COLLECTIVE(MPI_Allgather, MPI_Iallgather, to_all<Count, kAllGather>);
  RINGSIDE_HOOK_COLLECTIVE(MPI_Alltoall, MPI_Ialltoall, to_all<Count, kAllToAll>);
  RINGSIDE_HOOK_COLLECTIVE(MPI_Gatherv, MPI_Igatherv, gather_unevenly<Count>);
  RINGSIDE_HOOK_COLLECTIVE(MPI_Scatterv, MPI_Iscatterv, scatter_unevenly<Count>);
  RINGSIDE_HOOK_COLLECTIVE(MPI_Allgatherv, MPI_Iallgatherv, all_gather_unevenly<Count>);
  RINGSIDE_HOOK_COLLECTIVE(MPI_Alltoallv, MPI_Ialltoallv, all_to_all_unevenly<Count, MPI_Datatype>);
  RINGSIDE_HOOK_COLLECTIVE(MPI_Alltoallw, MPI_Ialltoallw, all_to_all_unevenly<Count, Types>);
  RINGSIDE_HOOK_COLLECTIVE(MPI_Neighbor_allgather, MPI_Ineighbor_allgather,
                           to_neighbours<Count, kNeighborAllGather>);
  RINGSIDE_HOOK_COLLECTIVE(MPI_Neighbor_alltoall, MPI_Ineighbor_alltoall,
                           to_neighbours<Count, kNeighborAllToAll>);
  RINGSIDE_HOOK_COLLECTIVE(MPI_Neighbor_allgatherv, MPI_Ineighbor_allgatherv,
                           gather_neighbours_unevenly<Count>);
  RINGSIDE_HOOK_COLLECTIVE(MPI_Neighbor_alltoallv, MPI_Ineighbor_alltoallv,
                           to_neighbours_unevenly<Count, MPI_Datatype>);
  RINGSIDE_HOOK_COLLECTIVE(MPI_Neighbor_alltoallw, MPI_Ineighbor_alltoallw,
                           to_neighbours_unevenly<Count, Types>);
}

void hook_messages(const Module& library) {
  RINGSIDE_HOOK_SEND(MPI_Send, MPI_Isend, false);
  RINGSIDE_HOOK_SEND(MPI_Ssend, MPI_Issend, false);
  RINGSIDE_HOOK_SEND(MPI_Bsend, MPI_Ibsend, true);
  RINGSIDE_HOOK_SEND(MPI_Rsend, MPI_Irsend, false);
  RINGSIDE_HOOK_COUNTED(MPI_Recv, blocking_receive<Count>);
  RINGSIDE_HOOK_COUNTED(MPI_Irecv, request_message<Count, Function::kRecv, false>);
  RINGSIDE_HOOK_COUNTED(MPI_Recv_init, request_message<Count, Function::kRecv, true>);
  RINGSIDE_HOOK_COUNTED(MPI_Sendrecv, send_and_receive<Count, MPI_Status>);
  RINGSIDE_HOOK_COUNTED(MPI_Isendrecv, send_and_receive<Count, MPI_Request>);
  RINGSIDE_HOOK_COUNTED(MPI_Sendrecv_replace, send_and_replace<Count, MPI_Status>);
  RINGSIDE_HOOK_COUNTED(MPI_Isendrecv_replace, send_and_replace<Count, MPI_Request>);
  RINGSIDE_HOOK(MPI_Psend_init, request_partitions<Function::kSend>);
  RINGSIDE_HOOK(MPI_Precv_init, request_partitions<Function::kRecv>);
  RINGSIDE_HOOK_COUNTED(MPI_Buffer_detach, await_sends<void*, Count*>);
  RINGSIDE_HOOK_UNCHECKED(MPI_Comm_detach_buffer, await_sends<MPI_Comm, void*, int*>);
  RINGSIDE_HOOK_UNCHECKED(MPI_Comm_detach_buffer_c, await_sends<MPI_Comm, void*, MPI_Count*>);
  RINGSIDE_HOOK_UNCHECKED(MPI_Session_detach_buffer, await_sends<Session, void*, int*>);
  RINGSIDE_HOOK_UNCHECKED(MPI_Session_detach_buffer_c, await_sends<Session, void*, MPI_Count*>);
  RINGSIDE_HOOK_UNCHECKED(MPI_Buffer_flush, await_sends<>);
  RINGSIDE_HOOK_UNCHECKED(MPI_Comm_flush_buffer, await_sends<MPI_Comm>);
  RINGSIDE_HOOK_UNCHECKED(MPI_Session_flush_buffer, await_sends<Session>);
  RINGSIDE_HOOK(MPI_Probe, Probing<>::blocking);
  RINGSIDE_HOOK(MPI_Iprobe, Probing<>::immediate);
  RINGSIDE_HOOK(MPI_Mprobe, Probing<MPI_Message*>::blocking);
  RINGSIDE_HOOK(MPI_Improbe, Probing<MPI_Message*>::immediate);
}

void hook_completions(const Module& library) {
  RINGSIDE_HOOK(MPI_Start, start_one);
  RINGSIDE_HOOK(MPI_Startall, start_all);
  RINGSIDE_HOOK(MPI_Request_free, free_one);
  RINGSIDE_HOOK(MPI_Wait, Completing<>::one);
  RINGSIDE_HOOK(MPI_Waitall, Completing<>::all);
  RINGSIDE_HOOK(MPI_Waitany, Completing<>::any);
  RINGSIDE_HOOK(MPI_Waitsome, Completing<>::some);
  RINGSIDE_HOOK(MPI_Test, Completing<int*>::one);
  RINGSIDE_HOOK(MPI_Testall, Completing<int*>::all);
  RINGSIDE_HOOK(MPI_Testany, Completing<int*>::any);
  RINGSIDE_HOOK(MPI_Testsome, Completing<int*>::some);
  RINGSIDE_HOOK(MPI_Request_get_status, look_at_request<int*, MPI_Status*>);
  RINGSIDE_HOOK(MPI_Parrived, look_at_request<int, int*>);
}

void hook_datatypes(const Module& library) {
  RINGSIDE_HOOK(MPI_Type_dup, Deriving<>::handle);
  RINGSIDE_HOOK(MPI_Type_contiguous, Deriving<int>::handle);
  RINGSIDE_HOOK(MPI_Type_vector, Deriving<int, int, int>::handle);
  RINGSIDE_HOOK(MPI_Type_create_hvector, Deriving<int, int, MPI_Aint>::handle);
  RINGSIDE_HOOK(MPI_Type_indexed, Deriving<int, Array, Array>::handle);
  RINGSIDE_HOOK(MPI_Type_create_hindexed, Deriving<int, Array, Array>::handle);
  RINGSIDE_HOOK(MPI_Type_create_indexed_block, Deriving<int, int, Array>::handle);
  RINGSIDE_HOOK(MPI_Type_create_hindexed_block, Deriving<int, int, Array>::handle);
  RINGSIDE_HOOK(MPI_Type_create_subarray, Deriving<int, Array, Array, Array, int>::handle);
  RINGSIDE_HOOK(MPI_Type_create_resized, derive_resized);
  // Whoever frees a type, its handle may come back as one of another kind.
  hook_all_calls<"MPI_Type_free", free_type>(library);
}

void hook_lifecycle(const Module& library) {
  RINGSIDE_HOOK(MPI_Init, initialize<int*, char***>);
  RINGSIDE_HOOK(MPI_Init_thread, initialize<int*, char***, int, int*>);
  RINGSIDE_HOOK(MPI_Finalize, finalize);
  RINGSIDE_HOOK(MPI_Session_init, initialize_session);
  RINGSIDE_HOOK(MPI_Session_finalize, finalize_session);
  RINGSIDE_HOOK(MPI_Abort, abort_job);
}

void hook_creations(const Module& library) {
  RINGSIDE_HOOK(MPI_Comm_set_name, set_name<MPI_Comm>);
  RINGSIDE_HOOK(MPI_Comm_disconnect, close_collectively<MPI_Comm, Function::kDisconnect>);
  RINGSIDE_HOOK(MPI_Comm_dup, Creating<>::blocking);
  RINGSIDE_HOOK(MPI_Comm_idup, Creating<>::nonblocking);
  RINGSIDE_HOOK(MPI_Comm_dup_with_info, Creating<MPI_Info>::blocking);
  RINGSIDE_HOOK(MPI_Comm_idup_with_info, Creating<MPI_Info>::nonblocking);
  RINGSIDE_HOOK(MPI_Comm_split, Creating<int, int>::blocking);
  RINGSIDE_HOOK(MPI_Comm_split_type, Creating<int, int, MPI_Info>::blocking);
  RINGSIDE_HOOK(MPI_Comm_create, Creating<MPI_Group>::blocking);
  RINGSIDE_HOOK(MPI_Cart_create, Creating<int, Array, Array, int>::blocking);
  RINGSIDE_HOOK(MPI_Cart_sub, Creating<Array>::blocking);
  RINGSIDE_HOOK(MPI_Graph_create, Creating<int, Array, Array, int>::blocking);
  RINGSIDE_HOOK(MPI_Dist_graph_create,
                Creating<int, Array, Array, Array, Array, MPI_Info, int>::blocking);
  RINGSIDE_HOOK(MPI_Dist_graph_create_adjacent,
                Creating<int, Array, Array, int, Array, Array, MPI_Info, int>::blocking);
  RINGSIDE_HOOK(MPI_Intercomm_merge, Creating<int>::blocking);
  RINGSIDE_HOOK(MPI_Intercomm_create, create_intercommunicator);
  RINGSIDE_HOOK(MPI_Intercomm_create_from_groups, create_from_groups);
  RINGSIDE_HOOK(MPI_Comm_create_group, create_for_group);
  RINGSIDE_HOOK(MPI_Comm_create_from_group, create_from_group);
}

void hook_windows(const Module& library) {
  using enum Function;
  RINGSIDE_HOOK_COUNTED(MPI_Win_create,
                        create_window<4, void*, MPI_Aint, Count, MPI_Info, MPI_Comm, MPI_Win*>);
  RINGSIDE_HOOK_COUNTED(MPI_Win_allocate,
                        create_window<3, MPI_Aint, Count, MPI_Info, MPI_Comm, void*, MPI_Win*>);
  RINGSIDE_HOOK_COUNTED(MPI_Win_allocate_shared,
                        create_window<3, MPI_Aint, Count, MPI_Info, MPI_Comm, void*, MPI_Win*>);
  RINGSIDE_HOOK(MPI_Win_create_dynamic, create_window<1, MPI_Info, MPI_Comm, MPI_Win*>);
  RINGSIDE_HOOK(MPI_Win_set_name, set_name<MPI_Win>);
  RINGSIDE_HOOK(MPI_Win_free, close_collectively<MPI_Win, kWinFree>);
  RINGSIDE_HOOK(MPI_Win_fence, fence);
  RINGSIDE_HOOK(MPI_Win_post, begin_epoch<kWinPost>);
  RINGSIDE_HOOK(MPI_Win_start, begin_epoch<kWinStart>);
  RINGSIDE_HOOK(MPI_Win_complete, end_epoch<kWinComplete>);
  RINGSIDE_HOOK(MPI_Win_wait, end_epoch<kWinWait>);
  RINGSIDE_HOOK(MPI_Win_test, test_epoch);
  RINGSIDE_HOOK(MPI_Win_lock, lock_one);
  RINGSIDE_HOOK(MPI_Win_lock_all, lock_all);
  RINGSIDE_HOOK(MPI_Win_unlock, complete_one<kWinUnlock>);
  RINGSIDE_HOOK(MPI_Win_unlock_all, complete_all<kWinUnlock>);
  RINGSIDE_HOOK(MPI_Win_flush, complete_one<kWinFlush>);
  RINGSIDE_HOOK(MPI_Win_flush_all, complete_all<kWinFlush>);
  RINGSIDE_HOOK(MPI_Win_flush_local, complete_one<kWinFlush>);
  RINGSIDE_HOOK(MPI_Win_flush_local_all, complete_all<kWinFlush>);
}

void hook_files(const Module& library) {
  using enum Function;
  RINGSIDE_HOOK(MPI_File_open, open_file);
  RINGSIDE_HOOK(MPI_File_close, close_collectively<MPI_File, kFileClose>);
  RINGSIDE_HOOK_ACCESS(read, kFileRead);
  RINGSIDE_HOOK_ACCESS(write, kFileWrite);
  RINGSIDE_HOOK(MPI_File_seek_shared, OnFile<kFileSeek, MPI_Offset, int>::blocking);
  RINGSIDE_HOOK(MPI_File_sync, OnFile<kFileSync>::blocking);
  RINGSIDE_HOOK(
      MPI_File_set_view,
      OnFile<kFileSetView, MPI_Offset, MPI_Datatype, MPI_Datatype, Array, MPI_Info>::blocking);
  RINGSIDE_HOOK(MPI_File_set_size, OnFile<kFileSetSize, MPI_Offset>::blocking);
  RINGSIDE_HOOK(MPI_File_preallocate, OnFile<kFileSetSize, MPI_Offset>::blocking);
  RINGSIDE_HOOK(MPI_File_set_info, OnFile<kFileSetInfo, MPI_Info>::blocking);
  RINGSIDE_HOOK(MPI_File_set_atomicity, OnFile<kFileSetInfo, int>::blocking);
}

}  // namespace

void stop_handling() { librarys_code = {0, UINTPTR_MAX}; }

void install_hooks(const Module& library) {
  // The handlers serve one library at a time.
  if (is_redirected(Module::containing(shared::load(in_library)), "PMPI_Init")) return;
  shared::store(in_library, library.find<const void>("PMPI_Init"));
  has_sessions = library.defines("PMPI_Session_init");
  librarys_code = library.code();
  own_code = Module::containing(&own_code).code();
  hook_collectives(library);
  hook_messages(library);
  hook_completions(library);
  hook_datatypes(library);
  hook_lifecycle(library);
  hook_creations(library);
  hook_windows(library);
  hook_files(library);
}

}  // namespace ringside::probe::mpi::RINGSIDE_MPI_FAMILY
