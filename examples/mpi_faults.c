// An MPI job with one fault, which rank 2 commits. Run it on four ranks:
//   ringside run --stall-after 3 --on-stall kill -- mpirun -n 4 ringside-example-open_mpi absent
#include <mpi.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { kCulprit = 2, kSteps = 20, kFaultyStep = 12, kValues = 1024, kHaloTag = 7 };

static const char* fault = "";
static int rank = 0;
static int size = 0;
static int step = 0;

static int has_fault(const char* name) { return strcmp(fault, name) == 0 && step == kFaultyStep; }
static int commits(const char* name) { return has_fault(name) && rank == kCulprit; }

__attribute__((noinline)) static void save_checkpoint(void) {
  for (;;) sleep(60);
}

__attribute__((noinline)) static void exchange_halo(double* values) {
  const int left = (rank + size - 1) % size;
  const int right = (rank + 1) % size;
  double halo = 0;
  if (has_fault("deadlock")) {
    MPI_Recv(&halo, 1, MPI_DOUBLE, left, kHaloTag, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
  }
  MPI_Request requests[2];
  MPI_Status statuses[2];
  MPI_Irecv(&halo, 1, MPI_DOUBLE, left, kHaloTag, MPI_COMM_WORLD, &requests[0]);
  MPI_Isend(values, 1, MPI_DOUBLE, right, commits("wrong-tag") ? 0 : kHaloTag, MPI_COMM_WORLD,
            &requests[1]);
  MPI_Waitall(2, requests, statuses);
  values[1] = halo;
}

__attribute__((noinline)) static void sum_residuals(double* values) {
  if (commits("mismatch")) {
    MPI_Bcast(values, kValues, MPI_DOUBLE, 0, MPI_COMM_WORLD);
  } else {
    MPI_Allreduce(MPI_IN_PLACE, values, kValues, MPI_DOUBLE,
                  commits("reduction") ? MPI_MAX : MPI_SUM, MPI_COMM_WORLD);
  }
  values[0] /= size;
}

static int is_culprit_before_init(void) {
  const char* number = getenv("OMPI_COMM_WORLD_RANK");
  if (number == NULL) number = getenv("PMI_RANK");
  return number != NULL && strtol(number, NULL, 10) == kCulprit;
}

int main(int argc, char** argv) {
  if (argc != 2) {
    fprintf(stderr,
            "usage: %s none|absent|dead|abort|left|init|mismatch|reduction|deadlock|wrong-tag\n",
            argv[0]);
    return 2;
  }
  fault = argv[1];
  if (strcmp(fault, "init") == 0 && is_culprit_before_init()) save_checkpoint();
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &size);
  static double values[kValues];
  for (step = 1; step <= kSteps; ++step) {
    exchange_halo(values);
    if (commits("absent")) save_checkpoint();
    if (commits("dead")) raise(SIGSEGV);
    if (commits("abort")) MPI_Abort(MPI_COMM_WORLD, 3);
    if (commits("left")) break;
    sum_residuals(values);
  }
  MPI_Finalize();
  return 0;
}
