// Jobs that need native code: for its stacks, or for its speed.
//   native-job epoll|read|sleep|spin   rank 1 of 2 waits in that way, in place of its fourth call
//   native-job many                    for each number on standard input, 3 ranks make that many
//   calls;
//                                      rank 1's fifth has another count
//   native-job steady FILE             2 ranks make calls, and keep a Diary each in the file
//   native-job children N              N processes, one after another, make a call each; one fails
//   native-job threads N               N threads at once make 10 calls each
#include <dlfcn.h>
#include <fcntl.h>
#include <sys/epoll.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include <atomic>
#include <cstdio>
#include <cstdlib>
#include <iostream>
#include <latch>
#include <string_view>
#include <thread>
#include <vector>

#include "base/clock.h"
#include "probe/nccl/abi.h"

namespace {

namespace nccl = ringside::probe::nccl;

class Rank {
 public:
  Rank(int rank, int size, std::uint64_t id = 1)
      : plugin_(static_cast<nccl::Plugin<nccl::InitV5>*>(
            dlsym(dlopen(std::getenv("NCCL_PROFILER_PLUGIN"), RTLD_NOW), "ncclProfiler_v5"))) {
    static int mask = 0;
    plugin_->init(&context_, id, &mask, "world", 1, size, rank, nullptr);
  }

  void all_reduce(std::size_t count, bool finishes) const {
    nccl::Event<5> event{};
    event.type = nccl::kColl;
    event.coll.function = "AllReduce";
    event.coll.datatype = "ncclFloat32";
    event.coll.count = count;
    plugin_->start(context_, &event.parent, &event);
    event.type = nccl::kKernelCh;
    void* kernel = nullptr;
    plugin_->start(context_, &kernel, &event);
    if (finishes) plugin_->stop(kernel);
  }

  void close() const { plugin_->finalize(context_); }

 private:
  nccl::Plugin<nccl::InitV5>* plugin_;
  void* context_ = nullptr;
};

[[gnu::always_inline]] inline void wait_for_data(std::string_view how) {
  std::array<int, 2> ends{};
  epoll_event event{};
  const int poller = pipe(ends.data()) == 0 ? epoll_create1(0) : -1;
  if (how == "epoll") epoll_wait(poller, &event, 1, -1);       // LINE epoll
  if (how == "read" && read(ends[0], &event, 1) == 0) return;  // LINE read
  if (how == "sleep") sleep(1000);                             // LINE sleep
  // Mostly running, and often about to enter a call that a stop would interrupt.
  while (how == "spin" && epoll_wait(poller, &event, 1, std::rand() % 4096 == 0 ? 1 : 0) == 0) {
    continue;  // LINE spin
  }
}

// Its variable-sized frame can only be unwound by its frame pointer.
[[gnu::noinline]] void load_batch(std::string_view how) {
  void* volatile scratch = alloca(how.size() * 64);
  wait_for_data(how);  // LINE load_batch
  std::printf("interrupted %p\n", scratch);
  std::fflush(stdout);
}

[[gnu::noinline]] void train(int number, std::string_view how) {
  const Rank rank(number, 2);
  for (int step = 0; step < 3; ++step) rank.all_reduce(8, true);
  if (number == 1) load_batch(how);  // LINE train
  rank.all_reduce(8, false);
  for (;;) pause();
}

void make_many_calls() {
  const std::array ranks = {Rank(0, 3), Rank(1, 3), Rank(2, 3)};
  long made = 0;
  for (long count = 0; std::cin >> count; std::cout << made << '\n' << std::flush) {
    for (; count > 0; --count) {
      ++made;
      for (const Rank& rank : ranks) {
        rank.all_reduce(made == 5 && &rank == &ranks[1] ? 77 : 1000 + made % 7, true);
      }
    }
  }
  for (const Rank& rank : ranks) rank.close();
}

struct Diary {
  std::atomic<std::int64_t> stop;
  std::atomic<std::int64_t> pid;
  std::atomic<std::int64_t> calls;
  // When each call had been made.
  std::array<ringside::Nanoseconds, 16381> times;
};

void make_steady_calls(const char* path) {
  auto* diaries = static_cast<Diary*>(
      mmap(nullptr, 2 * sizeof(Diary), PROT_READ | PROT_WRITE, MAP_SHARED, open(path, O_RDWR), 0));
  for (int number = 0; number < 2; ++number) {
    if (fork() != 0) continue;
    Diary& diary = diaries[number];
    diary.pid = getpid();
    const Rank rank(number, 2);
    for (ringside::Nanoseconds& time : diary.times) {
      if (diary.stop != 0) break;
      rank.all_reduce(8, true);
      time = ringside::monotonic_now();
      if (++diary.calls % 40 == 0) usleep(10'000);
    }
    while (diary.stop == 0) usleep(10'000);
    rank.close();
    return;
  }
  while (wait(nullptr) > 0) continue;
}

void make_calls_alone(int id, int calls, std::latch* all_made = nullptr) {
  const Rank rank(0, 1, id);
  for (int call = 0; call < calls; ++call) rank.all_reduce(8, true);
  if (all_made != nullptr) all_made->arrive_and_wait();
  rank.close();
}

void start_children(int count) {
  for (int id = 1; id <= count; ++id) {
    if (fork() == 0) {
      make_calls_alone(id, 1);
      std::exit(id == 1 ? 1 : 0);
    }
    wait(nullptr);
  }
}

void start_threads(int count) {
  std::latch all_made(count);
  std::vector<std::jthread> threads;
  for (int id = 1; id <= count; ++id) threads.emplace_back(make_calls_alone, id, 10, &all_made);
}

}  // namespace

int main(int count, char** arguments) {
  const std::string_view mode = count > 1 ? arguments[1] : "";
  if (mode == "many") {
    make_many_calls();
  } else if (mode == "steady") {
    make_steady_calls(arguments[2]);
  } else if (mode == "children" || mode == "threads") {
    (mode == "children" ? start_children : start_threads)(std::stoi(arguments[2]));
  } else {
    train(fork() == 0 ? 1 : 0, mode);
  }
}
