// MPI jobs for four ranks, by name. They check what they receive, so the hooks must have passed
// every argument and status on.
#include <mpi.h>
#include <netinet/in.h>
#include <poll.h>
#include <unistd.h>

#include <array>
#include <condition_variable>
#include <cstdio>
#include <cstring>
#include <map>
#include <mutex>
#include <string>
#include <thread>
#include <vector>

namespace {

constexpr int kRanks = 4;
int rank = 0;

void expect(bool holds, const char* what) {
  if (holds) return;
  std::fprintf(stderr, "rank %d: wrong %s\n", rank, what);
  MPI_Abort(MPI_COMM_WORLD, 1);
}

[[noreturn]] void hang() {
  for (;;) sleep(60);
}

// Each on a communicator of its own name, with 100 ints a rank, or 100 for each rank up to its own.
void collectives() {
  std::vector<int> from(4000, 1);
  std::vector<int> to(4000);
  const std::array counts = {100, 200, 300, 400};
  const std::array places = {0, 1000, 2000, 3000};
  const int own = counts[rank];
  const std::array owns = {own, own, own, own};
  MPI_Comm comm = MPI_COMM_NULL;
  const auto on = [&](const char* name) {
    MPI_Comm_dup(MPI_COMM_WORLD, &comm);
    MPI_Comm_set_name(comm, name);
    return comm;
  };
  const int* in = from.data();
  int* out = to.data();
  MPI_Allreduce(in, out, 100, MPI_INT, MPI_SUM, on("allreduce"));
  expect(to[99] == kRanks, "sum");
  MPI_Bcast(out, 100, MPI_INT, 1, on("bcast"));
  MPI_Reduce(in, out, 100, MPI_INT, MPI_MAX, 1, on("reduce"));
  // What only the root's arguments say is nonsense elsewhere.
  MPI_Datatype roots = rank == 1 ? MPI_INT : MPI_DATATYPE_NULL;
  MPI_Gather(in, 100, MPI_INT, out, 100, roots, 1, on("gather"));
  MPI_Scatter(in, 100, roots, out, 100, MPI_INT, 1, on("scatter"));
  MPI_Gatherv(in, own, MPI_INT, out, rank == 1 ? counts.data() : nullptr, places.data(), roots, 1,
              on("gatherv"));
  MPI_Scatterv(in, rank == 1 ? counts.data() : nullptr, places.data(), roots, out, own, MPI_INT, 1,
               on("scatterv"));
  MPI_Allgather(MPI_IN_PLACE, 0, MPI_DATATYPE_NULL, out, 100, MPI_INT, on("allgather"));
  MPI_Allgatherv(in, own, MPI_INT, out, counts.data(), places.data(), MPI_INT, on("allgatherv"));
  MPI_Alltoall(in, 100, MPI_INT, out, 100, MPI_INT, on("alltoall"));
  MPI_Alltoallv(in, counts.data(), places.data(), MPI_INT, out, owns.data(), places.data(), MPI_INT,
                on("alltoallv"));
  MPI_Reduce_scatter_block(in, out, 100, MPI_INT, MPI_SUM, on("reduce_scatter_block"));
  MPI_Reduce_scatter(in, out, counts.data(), MPI_INT, MPI_SUM, on("reduce_scatter"));
  MPI_Scan(in, out, 100, MPI_INT, MPI_SUM, on("scan"));
  expect(to[0] == rank + 1, "scan");
  MPI_Request request = MPI_REQUEST_NULL;
  MPI_Iallreduce(in, out, 100, MPI_INT, MPI_SUM, on("iallreduce"), &request);
  MPI_Wait(&request, MPI_STATUS_IGNORE);
  // One rank describes the same data by another type.
  MPI_Datatype pair = MPI_DATATYPE_NULL;
  MPI_Type_contiguous(2, MPI_INT, &pair);
  MPI_Type_commit(&pair);
  MPI_Bcast(out, rank == 0 ? 50 : 100, rank == 0 ? pair : MPI_INT, 1, on("derived"));
  MPI_Type_free(&pair);
  MPI_Comm_free(&comm);
}

// Rank 0 gets 4 bytes times the sender's rank from each, by every way to receive, and again and
// again.
void messages() {
  constexpr int kWays = 9;
  constexpr int kRounds = 200;
  std::array<std::array<int, 64>, 3> data{};
  for (int turn = 0; turn < kWays * kRounds; ++turn) {
    const int tag = turn;
    if (rank != 0) {
      MPI_Send(data[0].data(), rank, MPI_INT, 0, tag, MPI_COMM_WORLD);
      continue;
    }
    std::array<MPI_Request, 3> requests{};
    std::array<MPI_Status, 3> statuses{};
    std::array<int, 3> indexes{};
    const int way = turn % kWays;
    for (int index = 0; index < 3; ++index) {
      int* to = data[index].data();
      MPI_Message message{};
      if (way == 0) {
        MPI_Recv(to, 64, MPI_INT, MPI_ANY_SOURCE, tag, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
      } else if (way == 1) {
        MPI_Probe(MPI_ANY_SOURCE, tag, MPI_COMM_WORLD, statuses.data());
        MPI_Recv(to, 64, MPI_INT, statuses[0].MPI_SOURCE, MPI_ANY_TAG, MPI_COMM_WORLD,
                 statuses.data());
        expect(statuses[0].MPI_TAG == tag, "tag");
      } else if (way == 2) {
        // As a status on the stack may be.
        std::memset(statuses.data(), 0xff, sizeof statuses);
        MPI_Mprobe(MPI_ANY_SOURCE, tag, MPI_COMM_WORLD, &message,
                   index == 0 ? MPI_STATUS_IGNORE : statuses.data());
        MPI_Mrecv(to, 64, MPI_INT, &message, MPI_STATUS_IGNORE);
      } else if (way == 3) {
        MPI_Recv_init(to, 64, MPI_INT, index + 1, tag, MPI_COMM_WORLD, &requests[index]);
      } else {
        MPI_Irecv(to, 64, MPI_INT, MPI_ANY_SOURCE, tag, MPI_COMM_WORLD, &requests[index]);
      }
    }
    if (way == 3) {
      MPI_Startall(3, requests.data());
      MPI_Waitall(3, requests.data(), statuses.data());
      expect(statuses[2].MPI_SOURCE == 3, "source");
      for (MPI_Request& request : requests) MPI_Request_free(&request);
    }
    for (int left = way > 3 ? 3 : 0, done = 1; left > 0; left -= done) {
      if (way == 4) MPI_Waitany(3, requests.data(), indexes.data(), MPI_STATUS_IGNORE);
      if (way == 5) MPI_Waitsome(3, requests.data(), &done, indexes.data(), MPI_STATUSES_IGNORE);
      if (way == 6) MPI_Testany(3, requests.data(), indexes.data(), &done, MPI_STATUS_IGNORE);
      if (way == 7) MPI_Testsome(3, requests.data(), &done, indexes.data(), MPI_STATUSES_IGNORE);
      if (way == 8) MPI_Test(&requests[left - 1], &done, MPI_STATUS_IGNORE);
    }
  }
  // Loose ends that hold nobody up.
  MPI_Request request{};
  MPI_Irecv(data[0].data(), 64, MPI_INT, (rank + 1) % kRanks, 30000, MPI_COMM_WORLD, &request);
  MPI_Cancel(&request);
  MPI_Wait(&request, MPI_STATUS_IGNORE);
  MPI_Send(data[0].data(), 64, MPI_INT, MPI_PROC_NULL, 0, MPI_COMM_WORLD);
}

// Three threads a rank send 100 messages of 4 bytes each round the ring.
void threads() {
  std::vector<std::jthread> workers;
  workers.reserve(3);
  for (int tag = 0; tag < 3; ++tag) {
    workers.emplace_back([tag] {
      for (int turn = 0; turn < 100; ++turn) {
        int value = rank;
        MPI_Sendrecv_replace(&value, 1, MPI_INT, (rank + 1) % kRanks, tag,
                             (rank + kRanks - 1) % kRanks, tag, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        expect(value == (rank + kRanks - 1) % kRanks, "message");
      }
    });
  }
}

// 3 GiB of one type, laid over the same mebibyte.
void huge() {
  std::vector<char> data(1 << 20);
  MPI_Datatype overlaid = MPI_DATATYPE_NULL;
  MPI_Type_create_hvector(3072, static_cast<int>(data.size()), 0, MPI_CHAR, &overlaid);
  MPI_Type_commit(&overlaid);
  MPI_Comm pair = MPI_COMM_NULL;
  MPI_Comm_split(MPI_COMM_WORLD, rank < 2 ? 0 : MPI_UNDEFINED, 0, &pair);
  if (rank == 0) MPI_Send(data.data(), 1, overlaid, 1, 0, pair);
  if (rank == 1) MPI_Recv(data.data(), 1, overlaid, 0, 0, pair, MPI_STATUS_IGNORE);
  MPI_Type_free(&overlaid);
}

// Rank 3 holds up its half, and through rank 1 the whole world.
void absent_in_half() {
  MPI_Comm half = MPI_COMM_NULL;
  MPI_Comm_split(MPI_COMM_WORLD, rank % 2, -rank, &half);
  if (rank == 3) hang();
  MPI_Request request{};
  MPI_Ibarrier(half, &request);
  MPI_Wait(&request, MPI_STATUS_IGNORE);
  MPI_Barrier(MPI_COMM_WORLD);
}

void skipped_split() {
  if (rank == 1) hang();
  MPI_Comm copy = MPI_COMM_NULL;
  MPI_Comm_split(MPI_COMM_WORLD, 0, 0, &copy);
}

// Rank 0 collects a result from each, and rank 2 has none. The others stay, or have gone on.
void collect(bool any_source, bool others_leave) {
  std::array<int, 3> values{};
  std::array<MPI_Request, 3> requests{};
  if (rank == 2) hang();
  if (rank != 0) {
    MPI_Send(&rank, 1, MPI_INT, 0, 0, MPI_COMM_WORLD);
    if (!others_leave) hang();
    return;
  }
  for (int index = 0; index < 3; ++index) {
    MPI_Irecv(&values[index], 1, MPI_INT, any_source ? MPI_ANY_SOURCE : index + 1, 0,
              MPI_COMM_WORLD, &requests[index]);
  }
  MPI_Waitall(3, requests.data(), MPI_STATUSES_IGNORE);
}

void collect_after_cancelling() {
  MPI_Request request{};
  if (rank == 0) {
    MPI_Irecv(&rank, 1, MPI_INT, 1, 1, MPI_COMM_WORLD, &request);
    MPI_Cancel(&request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
  }
  collect(false, false);
}

// Rank 0 closes a library itself, and the others leave that to MPI_Finalize.
void close_at_finalize() {
  const auto close = [](MPI_Comm, int, void*, void*) {
    MPI_Comm copy = MPI_COMM_NULL;
    MPI_Comm_dup(MPI_COMM_WORLD, &copy);
    MPI_Barrier(copy);
    return MPI_Comm_free(&copy);
  };
  int key = MPI_KEYVAL_INVALID;
  MPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, close, &key, nullptr);
  MPI_Comm_set_attr(MPI_COMM_SELF, key, nullptr);
  if (rank == 0) MPI_Comm_delete_attr(MPI_COMM_SELF, key);
}

void receive_from_finalized() {
  if (rank == 0) MPI_Recv(&rank, 1, MPI_INT, 3, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
}

void send_cycle() { MPI_Ssend(&rank, 1, MPI_INT, (rank + 1) % kRanks, 0, MPI_COMM_WORLD); }

// Each rank has a thread that serves requests, of which none comes.
void listeners() {
  std::thread([] {
    int request = 0;
    MPI_Recv(&request, 1, MPI_INT, MPI_ANY_SOURCE, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
  }).detach();
  sleep(1);
  MPI_Barrier(MPI_COMM_WORLD);
  if (rank == 1) hang();
  MPI_Barrier(MPI_COMM_WORLD);
}

void workers_without_master() {
  if (rank != 0) MPI_Recv(&rank, 1, MPI_INT, MPI_ANY_SOURCE, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
}

// Rank 0 pairs up with each other rank, twice, and each pair has a size of its own.
void pairs() {
  std::array<int, 8> values{};
  MPI_Group world{};
  MPI_Comm_group(MPI_COMM_WORLD, &world);
  for (int turn = 0; turn < 6; ++turn) {
    const std::array members = {0, 1 + turn % 3};
    if (rank != 0 && rank != members[1]) continue;
    MPI_Group group{};
    MPI_Comm pair = MPI_COMM_NULL;
    MPI_Group_incl(world, 2, members.data(), &group);
    MPI_Comm_create_group(MPI_COMM_WORLD, group, 0, &pair);
    MPI_Bcast(values.data(), 1 + turn, MPI_INT, 0, pair);
  }
}

// More than a ring has slots for, and then a mismatch on one more.
void many_communicators() {
  int value = 1;
  MPI_Comm pair = MPI_COMM_NULL;
  MPI_Comm_split(MPI_COMM_WORLD, rank / 2, 0, &pair);
  for (int turn = 0; turn <= 14000; ++turn) {
    MPI_Comm copy = MPI_COMM_NULL;
    MPI_Comm_dup(turn % 1000 == 0 ? MPI_COMM_WORLD : pair, &copy);
    const bool is_odd = turn == 14000 && rank == 2;
    MPI_Allreduce(MPI_IN_PLACE, &value, 1, MPI_INT, is_odd ? MPI_MIN : MPI_MAX, copy);
    MPI_Comm_free(&copy);
    // The ranks then reuse their slots at different times.
    if (rank < 2 && turn % 10 == 0) {
      MPI_Comm_dup(pair, &copy);
      MPI_Comm_free(&copy);
    }
  }
}

// As Fortran's bindings call.
void shifted_names() {
  PMPI_Barrier(MPI_COMM_WORLD);
  (rank == 0 ? MPI_Barrier : PMPI_Barrier)(MPI_COMM_WORLD);
  if (rank == 3) hang();
  PMPI_Barrier(MPI_COMM_WORLD);
}

// Rank 0 takes 200 messages of 4 bytes from rank 1, one at a time, and last to first.
void many_requests() {
  std::vector<int> values(400);
  std::vector<MPI_Request> requests(200);
  for (int tag = 0; rank == 0 && tag < 200; ++tag) {
    MPI_Irecv(&values[2 * tag], 2, MPI_INT, MPI_ANY_SOURCE, tag, MPI_COMM_WORLD, &requests[tag]);
  }
  for (int tag = 200, index = 0; tag-- > 0;) {
    if (rank == 1) MPI_Ssend(&tag, 1, MPI_INT, 0, tag, MPI_COMM_WORLD);
    if (rank == 0) MPI_Waitany(200, requests.data(), &index, MPI_STATUS_IGNORE);
  }
}

void ignored_error() {
  MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
  // Rank 1 gets the count wrong twice before it exchanges a message with rank 0.
  int value = 0;
  if (rank == 1) {
    MPI_Recv(&value, -1, MPI_INT, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    MPI_Sendrecv_replace(&value, -1, MPI_INT, 0, 0, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
  }
  if (rank < 2) {
    MPI_Sendrecv_replace(&value, 1, MPI_INT, 1 - rank, 0, 1 - rank, 0, MPI_COMM_WORLD,
                         MPI_STATUS_IGNORE);
  }
  if (rank == 1) {
    expect(MPI_Send(&rank, 1, MPI_INT, 99, 0, MPI_COMM_WORLD) != MPI_SUCCESS, "result");
  }
  if (rank == 1) expect(MPI_Bcast(&rank, 1, MPI_INT, 99, MPI_COMM_WORLD) != MPI_SUCCESS, "result");
  MPI_Barrier(MPI_COMM_WORLD);
}

// Rank 0 exchanges two messages with rank 1, which is late for the first step and absent from the
// second.
void exchange_after_slow_start() {
  std::array<int, 2> values{};
  std::array<MPI_Request, 2> requests{};
  for (int step = 0; step < 2 && rank < 2; ++step) {
    if (rank == 1 && step == 0) sleep(2);
    if (rank == 1 && step == 1) hang();
    for (int tag = 0; tag < 2; ++tag) {
      MPI_Irecv(&values[tag], 1, MPI_INT, 1 - rank, tag, MPI_COMM_WORLD, &requests[tag]);
    }
    for (int tag = 0; tag < 2; ++tag) MPI_Send(&rank, 1, MPI_INT, 1 - rank, tag, MPI_COMM_WORLD);
    MPI_Waitall(2, requests.data(), MPI_STATUSES_IGNORE);
  }
}

pollfd listen_on_loopback() {
  const sockaddr_in loopback{AF_INET, 0, {htonl(INADDR_LOOPBACK)}, {}};
  const int listener = socket(AF_INET, SOCK_STREAM, 0);
  expect(bind(listener, reinterpret_cast<const sockaddr*>(&loopback), sizeof loopback) == 0 &&
             listen(listener, 1) == 0,
         "socket");
  return {listener, POLLIN, 0};
}

// Well beyond the tests' --stall-after.
constexpr std::chrono::milliseconds kIdleTime(5000);

// Rank 0 broadcasts a request before and after an idle spell.
template <class Wait>
void serve(Wait wait_for_request, MPI_Comm workers = MPI_COMM_WORLD) {
  int request = 0;
  MPI_Bcast(&request, 1, MPI_INT, 0, workers);
  if (rank == 0) wait_for_request();
  MPI_Bcast(&request, 1, MPI_INT, 0, workers);
}

void serve_from_socket() {
  serve([] {
    pollfd listener = listen_on_loopback();
    poll(&listener, 1, kIdleTime.count());
  });
}

void serve_from_queue() {
  serve([] {
    std::thread([] { accept(listen_on_loopback().fd, nullptr, nullptr); }).detach();
    std::mutex mutex;
    std::unique_lock lock(mutex);
    std::condition_variable().wait_for(lock, kIdleTime);
  });
}

// Rank 3 is the client.
void serve_a_rank() {
  MPI_Comm workers = MPI_COMM_NULL;
  MPI_Comm_split(MPI_COMM_WORLD, rank / 3, 0, &workers);
  if (rank == 3) {
    std::this_thread::sleep_for(kIdleTime);
    MPI_Send(&rank, 1, MPI_INT, 0, 0, MPI_COMM_WORLD);
    return;
  }
  serve(
      [] {
        int request = 0;
        MPI_Recv(&request, 1, MPI_INT, MPI_ANY_SOURCE, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
      },
      workers);
}

// Only MPI's own threads listen.
void root_without_signal() {
  serve([] {
    std::mutex mutex;
    std::unique_lock lock(mutex);
    std::condition_variable().wait(lock, [] { return false; });
  });
}

// For two ranks.
void only_worker() {
  for (int task = 0, result = 0; task < 12; ++task) {
    MPI_Bcast(&task, 1, MPI_INT, 0, MPI_COMM_WORLD);
    if (rank == 1) usleep(50'000);
    MPI_Reduce(&task, &result, 1, MPI_INT, MPI_SUM, 0, MPI_COMM_WORLD);
  }
}

// Rank 3 stays away once there is a file of this name in the working directory.
void steps() {
  for (;; usleep(100'000)) {
    if (rank == 3 && access("hang", F_OK) == 0) hang();
    MPI_Barrier(MPI_COMM_WORLD);
  }
}

}  // namespace

int main(int argc, char** argv) {
  const std::map<std::string, void (*)()> jobs = {{"collectives", collectives},
                                                  {"messages", messages},
                                                  {"threads", threads},
                                                  {"huge", huge},
                                                  {"absent-in-half", absent_in_half},
                                                  {"skipped-split", skipped_split},
                                                  {"wait-all", [] { collect(false, false); }},
                                                  {"wildcard", [] { collect(true, true); }},
                                                  {"cancelled", collect_after_cancelling},
                                                  {"close-at-finalize", close_at_finalize},
                                                  {"finalized", receive_from_finalized},
                                                  {"send-cycle", send_cycle},
                                                  {"listeners", listeners},
                                                  {"no-master", workers_without_master},
                                                  {"pairs", pairs},
                                                  {"many-communicators", many_communicators},
                                                  {"steps", steps},
                                                  {"only-worker", only_worker},
                                                  {"socket-server", serve_from_socket},
                                                  {"queue-server", serve_from_queue},
                                                  {"rank-server", serve_a_rank},
                                                  {"lost-signal", root_without_signal},
                                                  {"slow-start", exchange_after_slow_start},
                                                  {"shifted-names", shifted_names},
                                                  {"many-requests", many_requests},
                                                  {"ignored-error", ignored_error}};
  const auto job = jobs.at(argv[1]);
  int level = 0;
  MPI_Init_thread(&argc, &argv,
                  job == threads || job == listeners ? MPI_THREAD_MULTIPLE : MPI_THREAD_SINGLE,
                  &level);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  job();
  MPI_Finalize();
}
