// A loop of the smallest all-reduces. Rank 0 prints what each takes, by the median of its rounds.
#include <mpi.h>

#include <algorithm>
#include <array>
#include <cstdio>

int main(int count, char** arguments) {
  constexpr int kCalls = 10000;
  MPI_Init(&count, &arguments);
  int rank = 0;
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  std::array<double, 101> rounds{};
  for (double& seconds : rounds) {
    const double began = MPI_Wtime();
    for (int call = 0; call < kCalls; ++call) {
      double own = call;
      double sum = 0;
      MPI_Allreduce(&own, &sum, 1, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
    }
    seconds = MPI_Wtime() - began;
  }
  std::sort(rounds.begin(), rounds.end());
  if (rank == 0) std::printf("all-reduce %.4f us\n", rounds[rounds.size() / 2] / kCalls * 1e6);
  MPI_Finalize();
}
