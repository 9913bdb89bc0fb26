/* Regions in a program that forks. Each process gets its own tracks.
 *
 *   cc -O2 -g fork.c -I$PREFIX/include -L$PREFIX/lib -Wl,-rpath,$PREFIX/lib -lringside -o fork
 *   ringside run --sample -o forked -- ./fork
 *   ringside report forked --by process */
#include <ringside/ringside.h>
#include <stdio.h>
#include <sys/wait.h>
#include <unistd.h>

enum { kWorkers = 4, kBatches = 5, kBatchSize = 200000 };

static int is_prime(int number) {
  for (int divisor = 2; divisor * divisor <= number; ++divisor) {
    if (number % divisor == 0) return 0;
  }
  return number > 1;
}

static void count_primes(int worker) {
  int found = 0;
  for (int batch = 0; batch < kBatches; ++batch) {
    const int first = (worker * kBatches + batch) * kBatchSize;
    ringside_region_begin("batch");
    ringside_annotate_int("first", first);
    for (int number = first; number < first + kBatchSize; ++number) found += is_prime(number);
    ringside_region_end();
    ringside_counter("primes", found);
  }
  dprintf(STDOUT_FILENO, "worker %d found %d primes\n", worker, found);
}

int main(void) {
  /* The children inherit this region, but it stays the parent's. */
  ringside_region_begin("search");
  for (int worker = 0; worker < kWorkers; ++worker) {
    if (fork() != 0) continue;
    count_primes(worker);
    /* Nothing waits for exit, so skipping the exit handlers loses nothing. */
    _exit(0);
  }
  while (wait(NULL) > 0) ringside_mark("a worker has ended");
  ringside_region_end();
  return 0;
}
