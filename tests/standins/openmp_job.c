/* Each construct once or a known number of times, on three threads. With an argument, it then waits
 * to be killed. */
#include <omp.h>
#include <stdio.h>
#include <unistd.h>

int main(int count, char** words) {
  (void)words;
  int tasks = 0;
#pragma omp parallel num_threads(3)
  {
#pragma omp for schedule(dynamic)
    for (int step = 0; step < 30; ++step) usleep(100);
    if (omp_get_thread_num() == 2) usleep(600000);
#pragma omp barrier /* the uneven barrier */
#pragma omp critical
    usleep(100000);
#pragma omp single
    for (int task = 0; task < 10; ++task) {
#pragma omp task untied
      {
#pragma omp atomic
        ++tasks;
      }
    }
  }
  /* The workers are idle here, which is not waiting at a barrier. */
  const double idle_from = omp_get_wtime();
  usleep(1000000);
  omp_set_max_active_levels(2);
#pragma omp parallel num_threads(2)
#pragma omp parallel num_threads(2)
  usleep(1000);
  printf("%d %f\n", tasks, omp_get_wtime() - idle_from);
  fflush(stdout);
  if (count > 1) pause();
}
