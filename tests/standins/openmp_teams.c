/* Constructs for which LLVM's runtime gives no site, or reports an end late. */
#include <omp.h>
#include <unistd.h>

static void meet(int microseconds) {
  usleep(omp_get_thread_num() * microseconds);
#pragma omp barrier
}

int main(void) {
#pragma omp teams num_teams(2) thread_limit(1)
  usleep(1000);
  usleep(500000);
#pragma omp parallel num_threads(2) /* the uneven region */
  meet(100000);
#pragma omp parallel num_threads(2) /* the even region */
  {
    meet(0);
#pragma omp single
#pragma omp taskloop num_tasks(4)
    for (int step = 0; step < 4; ++step) usleep(20000);
  }
}
