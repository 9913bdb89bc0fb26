// MPI jobs whose ranks wait, poll or listen for requests and messages. mpi_objects_job.cc starts
// them.
#include <mpi.h>
#include <sched.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <chrono>
#include <ctime>
#include <string>
#include <thread>
#include <vector>

#include "mpi_objects_job.h"

namespace {

// Rank 0 waits for rank 1, which tests for a message from rank 2; that stays away on a fault.
template <class Test>
void relay(Test has_arrived) {
  stay_away_if("send", 2);
  if (rank == 2) MPI_Send(from.data(), 1, MPI_INT, 1, 0, MPI_COMM_WORLD);
  if (rank == 0) MPI_Recv(to.data(), 1, MPI_INT, 1, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
  if (rank != 1) return;
  while (!has_arrived()) {
  }
  MPI_Send(from.data(), 1, MPI_INT, 0, 0, MPI_COMM_WORLD);
}

bool has_message_from(int source) {
  static MPI_Request request = MPI_REQUEST_NULL;
  if (request == MPI_REQUEST_NULL) {
    MPI_Irecv(to.data(), 1, MPI_INT, source, 0, MPI_COMM_WORLD, &request);
  }
  int is_done = 0;
  MPI_Test(&request, &is_done, MPI_STATUS_IGNORE);
  return is_done != 0;
}

void testing() {
  relay([] { return has_message_from(2); });
}

void yielding() {
  relay([] { return sched_yield() == 0 && has_message_from(2); });
}

void work_for(std::clock_t microseconds) {
  static_assert(CLOCKS_PER_SEC == 1'000'000);
  for (const std::clock_t until = std::clock() + microseconds; std::clock() < until;) {
  }
}

// A turn of these two can take this much longer when other jobs have made the caches cold.
void testing_slowly() {
  relay([] {
    for (const double end = MPI_Wtime() + 3e-6; MPI_Wtime() < end;) {
    }
    return has_message_from(2);
  });
}

void yielding_slowly() {
  relay([] {
    work_for(12);
    return sched_yield() == 0 && has_message_from(2);
  });
}

void probing() {
  relay([] {
    usleep(2000);
    int is_there = 0;
    MPI_Iprobe(2, 0, MPI_COMM_WORLD, &is_there, MPI_STATUS_IGNORE);
    if (is_there != 0) MPI_Recv(to.data(), 1, MPI_INT, 2, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    return is_there != 0;
  });
}

// For longer than the tests' --stall-after, ranks look whether they are told to stop, and take a
// step in between.
void search(int teller, void (*step)()) {
  bool is_told = false;
  for (const double end = MPI_Wtime() + 4.5; !is_told && MPI_Wtime() < end;) {
    step();
    is_told = has_message_from(teller);
  }
  MPI_Send(from.data(), 1, MPI_INT, rank ^ 1, 0, MPI_COMM_WORLD);
  while (!is_told && !has_message_from(rank ^ 1)) usleep(5000);
}

// Ranks 0 and 1 work; ranks 2 and 3 would hear it from anybody.
void searching() {
  search(rank < 2 ? 1 - rank : MPI_ANY_SOURCE, [] {
    if (rank < 2) work_for(1000);
    usleep(5000);
  });
}

void searching_in_small_steps() {
  search(rank ^ 1, [] { work_for(100); });
}

// For longer than the tests' --stall-after.
void compute() {
  const auto end = std::chrono::steady_clock::now() + std::chrono::seconds(6);
  while (std::chrono::steady_clock::now() < end) {
    for (int step = 0; step < 1'000'000; ++step) asm volatile("");
  }
}

void listen_to(int source) {
  int word = 0;
  MPI_Recv(&word, 1, MPI_INT, source, 9, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
}

// Each rank has a thread that waits to be told to stop. On the fault "stop", rank 2 never tells.
void listening() {
  const std::jthread listener(listen_to, previous);
  sleep(1);
  MPI_Barrier(MPI_COMM_WORLD);
  if (fault.empty()) compute();
  stay_away_if("barrier", 2);
  MPI_Barrier(MPI_COMM_WORLD);
  if (!is_planted("stop", 2)) MPI_Send(from.data(), 1, MPI_INT, next, 9, MPI_COMM_WORLD);
}

// Each rank's worker receives first. The main thread only waits, by polling or by yielding.
void workers_in_cycle() {
  std::thread(listen_to, previous).detach();
  sleep(1);
  for (int is_there = 0; is_there == 0;) {
    if (fault == "polling") {
      usleep(1000);
      MPI_Iprobe(MPI_ANY_SOURCE, 1, MPI_COMM_WORLD, &is_there, MPI_STATUS_IGNORE);
    } else {
      sched_yield();
    }
  }
}

// The main thread tests a request to keep MPI going, while another computes.
void funneled() {
  std::atomic<bool> is_done = false;
  const std::jthread worker([&] {
    compute();
    is_done = true;
  });
  bool is_told = false;
  for (; !is_done; usleep(1000)) is_told = is_told || has_message_from(previous);
  MPI_Send(from.data(), 1, MPI_INT, next, 0, MPI_COMM_WORLD);
  while (!is_told && !has_message_from(previous)) usleep(1000);
}

// The buffered message is too large to be delivered without its receive. The others are not waited
// for, although rank 3 receives its own late, and rank 0's are more than a recording lists.
void buffered() {
  constexpr int kBytes = 4 << 20;
  std::vector<char> buffer(2 * std::size_t{kBytes + MPI_BSEND_OVERHEAD});
  std::vector<char> message(kBytes);
  MPI_Buffer_attach(buffer.data(), static_cast<int>(buffer.size()));
  if (rank == 1) MPI_Bsend(message.data(), kBytes, MPI_CHAR, 2, 0, MPI_COMM_WORLD);
  if (rank == 2 && fault.empty()) {
    MPI_Recv(message.data(), kBytes, MPI_CHAR, 1, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
  }
  if (is_planted("detach", 1)) MPI_Bsend(message.data(), kBytes, MPI_CHAR, 2, 1, MPI_COMM_WORLD);
  if (is_planted("detach", 2)) {
    MPI_Recv(message.data(), kBytes, MPI_CHAR, 1, 1, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
  }
  if (rank == 1) MPI_Send(from.data(), 1, MPI_INT, 3, 7, MPI_COMM_WORLD);
  for (int turn = 0; turn < 1100; ++turn) {
    if (rank == 1) MPI_Send(from.data(), 1, MPI_INT, 0, 7, MPI_COMM_WORLD);
    if (rank == 0) MPI_Recv(to.data(), 1, MPI_INT, 1, 7, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
  }
#if MPI_VERSION >= 5
  if (fault == "flush") MPI_Buffer_flush();
#endif
  void* address = nullptr;
  int size = 0;
  MPI_Buffer_detach(static_cast<void*>(&address), &size);
  expect(address == buffer.data(), "buffer");
  MPI_Barrier(MPI_COMM_WORLD);
  if (rank == 3) MPI_Recv(to.data(), 1, MPI_INT, 1, 7, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
}

// Rank 0 waits for two tags from each of ranks 1 and 2, which send them in the other order, and
// keeps a receive posted for rank 1. There are more turns than a recording lists. Rank 2 leaves out
// the last message of the tag that the fault names.
void two_tags() {
  constexpr int kTurns = 700;
  MPI_Request stop = MPI_REQUEST_NULL;
  if (rank == 0) MPI_Irecv(&to[4], 1, MPI_INT, 1, 99, MPI_COMM_WORLD, &stop);
  for (int turn = 1; turn <= kTurns; ++turn) {
    std::array<MPI_Request, 4> requests{};
    for (int index = 0; rank == 0 && index < 4; ++index) {
      MPI_Irecv(&to[index], 1, MPI_INT, 1 + index / 2, 5 + index % 2, MPI_COMM_WORLD,
                &requests[index]);
    }
    if (rank == 0) MPI_Waitall(4, requests.data(), MPI_STATUSES_IGNORE);
    for (const int tag : {6, 5}) {
      if (rank == 0 || rank == 3 || (turn == kTurns && is_planted(std::to_string(tag), 2))) {
        continue;
      }
      MPI_Send(from.data(), 1, MPI_INT, 0, tag, MPI_COMM_WORLD);
    }
  }
  MPI_Barrier(MPI_COMM_WORLD);
  if (rank == 1) MPI_Send(from.data(), 1, MPI_INT, 0, 99, MPI_COMM_WORLD);
  MPI_Wait(&stop, MPI_STATUS_IGNORE);
}

// Rank 2 works between its start of a reduction and its wait. The data is too large to move
// meanwhile.
void overlapping() {
  std::vector<int> data(1 << 20, 1);
  MPI_Request request = MPI_REQUEST_NULL;
  stay_away_if("start", 1);
  MPI_Iallreduce(MPI_IN_PLACE, data.data(), static_cast<int>(data.size()), MPI_INT, MPI_SUM,
                 MPI_COMM_WORLD, &request);
  if (!fault.empty()) stay_away_if(fault, 2);
  MPI_Wait(&request, MPI_STATUS_IGNORE);
}

// Two threads of rank 0 wait for one request, and Open MPI wakes only one.
void shared_request() {
  MPI_Request request = MPI_REQUEST_NULL;
  if (rank == 1) {
    MPI_Recv(to.data(), 1, MPI_INT, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    sleep(1);
    MPI_Send(from.data(), 1, MPI_INT, 0, 0, MPI_COMM_WORLD);
  }
  if (rank != 0) return;
  MPI_Irecv(to.data(), 1, MPI_INT, 1, 0, MPI_COMM_WORLD, &request);
  const std::jthread other([request]() mutable { MPI_Wait(&request, MPI_STATUS_IGNORE); });
  MPI_Send(from.data(), 1, MPI_INT, 1, 0, MPI_COMM_WORLD);
  MPI_Wait(&request, MPI_STATUS_IGNORE);
}

// Rank 0 collects a message from each other rank, twice. On a fault, rank 2 leaves out its second.
void collecting() {
  for (int round = 0; round < 2; ++round) {
    if (round == 1) stay_away_if("in-turn", 2);
    if (rank != 0 && (round == 0 || rank != 2)) {
      MPI_Send(from.data(), 1, MPI_INT, 0, round, MPI_COMM_WORLD);
    }
    for (int count = 1; rank == 0 && count < kRanks; ++count) {
      int is_there = fault == "in-turn" ? 0 : 1;
      for (int turn = 0; is_there == 0; ++turn) {
        usleep(1000);
        MPI_Iprobe(1 + turn % 3, round, MPI_COMM_WORLD, &is_there, MPI_STATUS_IGNORE);
      }
      MPI_Recv(to.data(), 1, MPI_INT, MPI_ANY_SOURCE, round, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    }
  }
  if (fault != "finalize") MPI_Barrier(MPI_COMM_WORLD);
}

void sending_to_self() {
  if (rank == 2) MPI_Ssend(from.data(), 1, MPI_INT, 2, 0, MPI_COMM_WORLD);
  MPI_Barrier(MPI_COMM_WORLD);
}

// Each gets 40 bytes from the previous, and asks for no status. On a fault, rank 2 has no room for
// them. Open MPI 5 overlooks that in a wait whose requests are complete, and none is "pending".
void ignoring_statuses() {
  std::array<MPI_Request, 2> requests = {MPI_REQUEST_NULL, MPI_REQUEST_NULL};
  MPI_Send(from.data(), 10, MPI_INT, next, 0, MPI_COMM_WORLD);
  MPI_Probe(previous, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
  MPI_Irecv(to.data(), rank == 2 && !fault.empty() ? 5 : 20, MPI_INT, MPI_ANY_SOURCE, 0,
            MPI_COMM_WORLD, requests.data());
  if (is_planted("pending", 2)) MPI_Irecv(&to[20], 1, MPI_INT, 0, 1, MPI_COMM_WORLD, &requests[1]);
  MPI_Waitall(2, requests.data(), MPI_STATUSES_IGNORE);
  expect(to[4] == previous, "message");
  expect(!fault.empty() || requests[0] == MPI_REQUEST_NULL, "request");
}

}  // namespace

Jobs waiting_jobs() {
  return {
      {"buffered", buffered},
      {"two-tags", two_tags},
      {"overlapping", overlapping},
      {"shared-request", shared_request},
      {"collecting", collecting},
      {"self", sending_to_self},
      {"ignoring", ignoring_statuses},
      {"testing", testing},
      {"testing-slowly", testing_slowly},
      {"yielding", yielding},
      {"yielding-slowly", yielding_slowly},
      {"probing", probing},
      {"searching", searching},
      {"small-steps", searching_in_small_steps},
      {"listening", listening},
      {"workers", workers_in_cycle},
      {"funneled", funneled},
  };
}
