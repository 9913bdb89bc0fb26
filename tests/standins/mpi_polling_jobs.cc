// MPI jobs whose ranks poll or listen for a message. mpi_objects_job.cc starts them.
#include <mpi.h>
#include <sched.h>
#include <unistd.h>

#include <atomic>
#include <chrono>
#include <ctime>
#include <thread>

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

}  // namespace

Jobs polling_jobs() {
  return {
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
