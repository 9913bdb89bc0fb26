// MPI jobs for four ranks, on intercommunicators, windows, files, topologies and sessions:
// JOB [FAULT]. Without a fault they are correct, and check what they receive.
#include "mpi_objects_job.h"

#include <mpi.h>
#include <unistd.h>

#include <array>
#include <string_view>
#include <vector>

namespace {

// Rank 0 alone faces ranks 3, 2 and 1, in that order.
void intercommunicators() {
  MPI_Comm side = MPI_COMM_SELF;
  MPI_Comm between = MPI_COMM_NULL;
  MPI_Comm_split(MPI_COMM_WORLD, rank == 0 ? MPI_UNDEFINED : 1, -rank, &side);
  stay_away_if("bridge", 0);
  MPI_Intercomm_create(rank == 0 ? MPI_COMM_SELF : side, 0, MPI_COMM_WORLD, rank == 0 ? 3 : 0, 5,
                       &between);
  MPI_Comm_set_name(between, "between");
  // Rank 2 is the root.
  const int root = rank == 0 ? 1 : (rank == 2 ? MPI_ROOT : MPI_PROC_NULL);
  MPI_Datatype type = root == MPI_PROC_NULL ? MPI_CHAR : MPI_INT;
  MPI_Bcast(to.data(), 10, type, root, between);
  MPI_Gather(from.data(), 20, type, to.data(), 20, type, root, between);
  MPI_Allgather(from.data(), rank == 0 ? 3 : 1, MPI_INT, to.data(), rank == 0 ? 1 : 3, MPI_INT,
                between);
  expect(rank != 0 || (to[0] == 3 && to[2] == 1), "gathering");
  stay_away_if("reduction", 1);
  MPI_Allreduce(from.data(), to.data(), 0, MPI_INT, MPI_SUM, between);
  MPI_Barrier(between);
  MPI_Status status{};
  if (rank == 1) MPI_Send(from.data(), 25, MPI_INT, 0, 0, between);
  if (rank == 0) MPI_Recv(to.data(), 99, MPI_INT, MPI_ANY_SOURCE, 0, between, &status);
  expect(rank != 0 || status.MPI_SOURCE == 2, "source");

  MPI_Comm copy = MPI_COMM_NULL;
  MPI_Comm part = MPI_COMM_NULL;
  MPI_Comm merged = MPI_COMM_NULL;
  MPI_Comm_dup(between, &copy);
  MPI_Comm_split(copy, 0, rank, &part);
  MPI_Bcast(to.data(), 1, MPI_INT, rank == 0 ? MPI_ROOT : 0, part);
  MPI_Intercomm_merge(part, rank == 0 ? 1 : 0, &merged);
  MPI_Allreduce(from.data(), to.data(), 1, MPI_INT, is_planted("merged", 1) ? MPI_MAX : MPI_SUM,
                merged);
}

void duplicates() {
  for (int turn = 0; turn < 3; ++turn) {
    MPI_Comm copy = MPI_COMM_NULL;
    MPI_Request request = MPI_REQUEST_NULL;
    MPI_Comm_idup(MPI_COMM_WORLD, &copy, &request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    if (turn == 2) stay_away_if("barrier", 2);
    MPI_Barrier(copy);
    MPI_Comm_free(&copy);
  }
}

// For any number of ranks. Each group lacks another rank, so most of their members are the same.
void all_but_one() {
  int size = 0;
  MPI_Group all = MPI_GROUP_NULL;
  MPI_Comm_size(MPI_COMM_WORLD, &size);
  MPI_Comm_group(MPI_COMM_WORLD, &all);
  for (int missing = 0; missing < size; ++missing) {
    if (missing == rank) continue;
    MPI_Group rest = MPI_GROUP_NULL;
    MPI_Comm created = MPI_COMM_NULL;
    MPI_Group_excl(all, 1, &missing, &rest);
    MPI_Comm_create_group(MPI_COMM_WORLD, rest, 0, &created);
    MPI_Bcast(to.data(), missing, MPI_INT, 0, created);
  }
}

MPI_Group group_of(int member) {
  MPI_Group all = MPI_GROUP_NULL;
  MPI_Group one = MPI_GROUP_NULL;
  MPI_Comm_group(MPI_COMM_WORLD, &all);
  MPI_Group_incl(all, 1, &member, &one);
  return one;
}

// Each rank writes to the next, in each of the three kinds of epoch.
void windows() {
  MPI_Win window{};
  int* memory = nullptr;
  MPI_Win_allocate(64, sizeof(int), MPI_INFO_NULL, MPI_COMM_WORLD, &memory, &window);
  MPI_Win_set_name(window, "halo");
  MPI_Win_fence(0, window);
  MPI_Put(&rank, 1, MPI_INT, next, 0, 1, MPI_INT, window);
  stay_away_if("fence", 2);
  MPI_Win_fence(MPI_MODE_NOSUCCEED, window);
  expect(memory[0] == previous, "data after a fence");

  for (int turn = 1; turn <= 3; ++turn) {
    MPI_Win_post(group_of(previous), 0, window);
    MPI_Win_start(group_of(next), 0, window);
    MPI_Put(&rank, 1, MPI_INT, next, turn, 1, MPI_INT, window);
    if (turn == 3) stay_away_if("complete", 1);
    MPI_Win_complete(window);
    for (int has_ended = turn == 2 ? 0 : 1; has_ended == 0;) MPI_Win_test(window, &has_ended);
    if (turn != 2) MPI_Win_wait(window);
    expect(memory[turn] == previous, "data after a wait");
  }
  // No collective must show who is missing.
  if (fault == "complete") return;

  if (rank == 3) MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 3, 0, window);
  MPI_Barrier(MPI_COMM_WORLD);
  stay_away_if("unlock", 3);
  if (rank == 3) MPI_Win_unlock(3, window);
  MPI_Win_lock(MPI_LOCK_SHARED, next, 0, window);
  MPI_Put(&rank, 1, MPI_INT, next, 4, 1, MPI_INT, window);
  MPI_Win_flush(next, window);
  MPI_Win_unlock(next, window);
  MPI_Win_lock_all(0, window);
  MPI_Win_flush_all(window);
  MPI_Win_unlock_all(window);
  if (!is_planted("free", 2)) MPI_Win_free(&window);
}

// The ranks write different amounts. Files are open at once, and only some ranks have one of them.
void files() {
  MPI_File shared{};
  MPI_File own{};
  constexpr int kMode = MPI_MODE_CREATE | MPI_MODE_RDWR;
  MPI_File_open(MPI_COMM_WORLD, "./checkpoint", kMode, MPI_INFO_NULL, &shared);
  if (rank == 0) MPI_File_open(MPI_COMM_SELF, "log", kMode, MPI_INFO_NULL, &own);
  MPI_File_set_view(shared, 0, MPI_INT, MPI_INT, "native", MPI_INFO_NULL);
  stay_away_if("write", 1);
  MPI_File_write_at_all(shared, rank * 16, from.data(), rank + 1, MPI_INT, MPI_STATUS_IGNORE);
  MPI_File_sync(shared);
  MPI_Barrier(MPI_COMM_WORLD);
  MPI_Request request = MPI_REQUEST_NULL;
  MPI_File_iread_at_all(shared, next * 16, to.data(), 1, MPI_INT, &request);
  MPI_Wait(&request, MPI_STATUS_IGNORE);
  expect(to[0] == next, "data in the file");
  if (rank == 0) MPI_File_close(&own);
  MPI_File_close(&shared);
}

// A line with open ends, and a ring in which each sends its rank plus one ints to the next.
void neighbours() {
  MPI_Comm line = MPI_COMM_NULL;
  MPI_Comm ring = MPI_COMM_NULL;
  const int is_periodic = 0;
  MPI_Cart_create(MPI_COMM_WORLD, 1, &kRanks, &is_periodic, 0, &line);
  MPI_Comm_set_name(line, "line");
  // Rank 3 is no neighbour of rank 1, and so waits in a later collective, after fewer calls.
  for (int turn = 0; rank != 3 && turn < 2; ++turn) {
    MPI_Sendrecv_replace(nullptr, 0, MPI_INT, rank, 0, rank, 0, line, MPI_STATUS_IGNORE);
  }
  stay_away_if("exchange", 1);
  MPI_Neighbor_alltoall(from.data(), 10, MPI_INT, to.data(), 10, MPI_INT, line);
  expect(rank == 0 || to[0] == previous, "neighbour");
  MPI_Barrier(line);

  const int weight = 1;
  MPI_Dist_graph_create_adjacent(MPI_COMM_WORLD, 1, &previous, &weight, 1, &next, &weight,
                                 MPI_INFO_NULL, 0, &ring);
  MPI_Comm_set_name(ring, "ring");
  const int sent = is_planted("count", 2) ? 1 : rank + 1;
  const int expected = previous + 1;
  const int place = 0;
  MPI_Request request = MPI_REQUEST_NULL;
  MPI_Ineighbor_alltoallv(from.data(), &sent, &place, MPI_INT, to.data(), &expected, &place,
                          MPI_INT, ring, &request);
  MPI_Wait(&request, MPI_STATUS_IGNORE);
}

void counts() {
  const std::array sizes = {8, 8, 8, 8};
  const std::array places = {0, 8, 16, 24};
  MPI_Gatherv(from.data(),
              is_planted("gather", 2) || (fault == "two" && rank % 2 == 1) ? 7 - rank : 8, MPI_INT,
              to.data(), sizes.data(), places.data(), MPI_INT, 0, MPI_COMM_WORLD);
  const std::array larger = {9, 9, 9, 9};
  MPI_Gatherv(from.data(), 8, MPI_INT, to.data(), (is_planted("root", 3) ? larger : sizes).data(),
              places.data(), MPI_INT, 3, MPI_COMM_WORLD);
}

// Rank 1 takes the messages of rank 0 in another order, and by other types that are as good.
void types() {
  MPI_Datatype column = MPI_DATATYPE_NULL;
  MPI_Type_vector(8, 1, 2, is_planted("derived", 1) ? MPI_FLOAT : MPI_INT, &column);
  MPI_Type_commit(&column);
  const auto send = [](MPI_Datatype type, int tag) {
    if (rank == 0) MPI_Send(from.data(), 8, type, 1, tag, MPI_COMM_WORLD);
  };
  const auto receive = [](int count, MPI_Datatype type, int tag) {
    if (rank != 1) return;
    MPI_Recv(to.data(), count, type, MPI_ANY_SOURCE, tag, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
  };
  for (int turn = 0; turn < (fault == "swapped" ? 1 : 400); ++turn) {
    send(MPI_INT, 1);
    send(MPI_FLOAT, 1);
    send(MPI_FLOAT, 2);
    send(MPI_INT, 3);
    send(MPI_UNSIGNED, 4);
    receive(32, MPI_BYTE, 2);
    receive(9, fault == "swapped" ? MPI_FLOAT : MPI_INT, 1);
    receive(8, fault == "swapped" ? MPI_INT : MPI_FLOAT, MPI_ANY_TAG);
    receive(8, MPI_INT, 4);
    receive(1, column, 3);
  }
  MPI_Type_free(&column);
}

void disconnecting() {
  MPI_Comm half = MPI_COMM_NULL;
  MPI_Comm_split(MPI_COMM_WORLD, rank / 2, rank, &half);
  stay_away_if("disconnect", 2);
  MPI_Comm_disconnect(&half);
  MPI_Barrier(MPI_COMM_WORLD);
}

// Fortran's names for C's types fit those.
void fortran_types() {
  const std::array<MPI_Datatype, kRanks> types = {
      MPI_DOUBLE, MPI_REAL8, MPI_DOUBLE_PRECISION,
      is_planted("reduction", 3) ? MPI_INTEGER8 : MPI_REAL8};
  MPI_Allreduce(from.data(), to.data(), 2, types.at(rank), MPI_SUM, MPI_COMM_WORLD);
}

#if MPI_VERSION >= 4
// Odd and even ranks start the two in different orders.
void persistent() {
  std::array<MPI_Request, 2> requests{};
  MPI_Allreduce_init(from.data(), to.data(), 10, MPI_INT, MPI_SUM, MPI_COMM_WORLD, MPI_INFO_NULL,
                     requests.data());
  MPI_Bcast_init(&to[10], 20, MPI_INT, 0, MPI_COMM_WORLD, MPI_INFO_NULL, &requests[1]);
  for (int turn = 0; turn < 3; ++turn) {
    if (turn == 2) stay_away_if("start", 3);
    MPI_Start(&requests[rank % 2]);
    MPI_Start(&requests[1 - rank % 2]);
    MPI_Waitall(2, requests.data(), MPI_STATUSES_IGNORE);
    expect(to[0] == 6, "sum");
  }
  for (MPI_Request& request : requests) MPI_Request_free(&request);
}

// The fault keeps the first use of a persistent collective from ending, although all have started
// it.
void reducing_persistently() {
  MPI_Op op = MPI_OP_NULL;
  MPI_Op_create([](void*, void*, int*, MPI_Datatype*) { stay_away_if("operator", rank); }, 1, &op);
  MPI_Request request = MPI_REQUEST_NULL;
  MPI_Allreduce_init(from.data(), to.data(), 10, MPI_INT, op, MPI_COMM_WORLD, MPI_INFO_NULL,
                     &request);
  MPI_Start(&request);
  MPI_Wait(&request, MPI_STATUS_IGNORE);
  MPI_Request_free(&request);
}

// Each sends 40 bytes to the next in one call, and 80 in two partitions.
void newer_messages() {
  std::array<MPI_Request, 2> requests{};
  MPI_Isendrecv(from.data(), 10, MPI_INT, next, 0, to.data(), 10, MPI_INT, previous, 0,
                MPI_COMM_WORLD, requests.data());
  MPI_Wait(requests.data(), MPI_STATUS_IGNORE);
  expect(to[9] == previous, "message");
  MPI_Psend_init(from.data(), 2, 10, MPI_INT, next, 0, MPI_COMM_WORLD, MPI_INFO_NULL,
                 requests.data());
  MPI_Precv_init(to.data(), 2, 10, MPI_INT, previous, 0, MPI_COMM_WORLD, MPI_INFO_NULL,
                 &requests[1]);
  MPI_Startall(2, requests.data());
  MPI_Pready_range(0, 1, requests[0]);
  MPI_Waitall(2, requests.data(), MPI_STATUSES_IGNORE);
  expect(to[19] == previous, "partition");
  for (MPI_Request& request : requests) MPI_Request_free(&request);
}

// Without MPI_Init.
void sessions() {
  MPI_Session session{};
  MPI_Group all = MPI_GROUP_NULL;
  MPI_Comm everybody = MPI_COMM_NULL;
  MPI_Session_init(MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &session);
  MPI_Group_from_session_pset(session, "mpi://WORLD", &all);
  MPI_Group_rank(all, &rank);
  stay_away_if("creation", 1);
  MPI_Comm_create_from_group(all, "solver", MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &everybody);
  stay_away_if("barrier", 2);
  MPI_Barrier(everybody);
  // Two groups of one size and tag.
  const std::array members = {rank % 2, rank % 2 + 2};
  MPI_Group pair = MPI_GROUP_NULL;
  MPI_Comm half = MPI_COMM_NULL;
  MPI_Group_incl(all, 2, members.data(), &pair);
  MPI_Comm_create_from_group(pair, "half", MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &half);
  MPI_Bcast(to.data(), 1 + rank % 2, MPI_INT, 0, half);
  for (MPI_Comm* each : {&half, &everybody}) MPI_Comm_free(each);
  for (MPI_Group* each : {&pair, &all}) MPI_Group_free(each);
  MPI_Session_finalize(&session);
}
#endif

}  // namespace

int main(int argc, char** argv) {
  Jobs jobs = {
#if MPI_VERSION >= 4
    {"persistent", persistent},
    {"reducing", reducing_persistently},
    {"newer-messages", newer_messages},
    {"sessions", sessions},
#endif
    {"intercommunicators", intercommunicators},
    {"duplicates", duplicates},
    {"all-but-one", all_but_one},
    {"windows", windows},
    {"files", files},
    {"neighbours", neighbours},
    {"counts", counts},
    {"types", types},
    {"disconnecting", disconnecting},
    {"fortran-types", fortran_types}
  };
  jobs.merge(waiting_jobs());
  const std::string_view name = argv[1];
  fault = argc > 2 ? argv[2] : "";
  if (name == "sessions") {
    jobs.at(name)();
    return 0;
  }
  int level = name == "shared-request" || name == "listening" || name == "workers"
                  ? MPI_THREAD_MULTIPLE
                  : MPI_THREAD_FUNNELED;
  MPI_Init_thread(&argc, &argv, level, &level);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  next = (rank + 1) % kRanks;
  previous = (rank + kRanks - 1) % kRanks;
  from.fill(rank);
  jobs.at(name)();
  MPI_Finalize();
}
