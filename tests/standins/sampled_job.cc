// A job for the sampler, built without frame pointers. Its first argument says what it does. Where
// it checks that sampling did it no harm, it prints what it saw.
#include <dlfcn.h>
#include <fcntl.h>
#include <poll.h>
#include <sys/epoll.h>
#include <sys/mman.h>
#include <sys/time.h>
#include <threads.h>
#include <ucontext.h>

#include <array>
#include <atomic>
#include <csignal>
#include <cstdio>
#include <functional>
#include <map>
#include <string>
#include <thread>
#include <vector>

#include "standins/burn.h"

using ringside::kMillisecond;
using ringside::Nanoseconds;

namespace work {

[[gnu::always_inline]] inline void inlined_step(Nanoseconds time) {
  burn(time);  // The line of the inlined call.
}

template <int Share>
struct Solver {
  [[gnu::noinline]] static void run() { inlined_step(Share * kMillisecond); }
};

[[gnu::noinline]] void nap(Nanoseconds time) {
  ringside::sleep_for(time);
  keep_frame();
}

// Its frame has no fixed size, so unwinding it takes a frame pointer, which /proc does not give.
[[gnu::noinline]] void wait_for_nothing(int milliseconds) {
  auto* event = static_cast<epoll_event*>(__builtin_alloca(milliseconds));
  epoll_wait(epoll_create1(0), event, 1, milliseconds);
  keep_frame();
}

[[gnu::noinline]] void recurse(int depth, const std::function<void()>& innermost) {
  std::array<volatile char, 500> padding;
  padding[0] = 0;
  depth > 0 ? recurse(depth - 1, innermost) : innermost();
  padding[1] = padding[0];
}

[[gnu::noinline]] void copy_in_kernel(Nanoseconds time) {
  static std::array<char, 1 << 20> buffer;
  const int zeros = open("/dev/zero", O_RDONLY);
  for (const Nanoseconds end = cpu_time() + time; cpu_time() < end;) {
    if (read(zeros, buffer.data(), buffer.size()) != std::ssize(buffer)) std::puts("short read");
  }
}

[[gnu::noinline]] void in_handler(int /*number*/) { burn(100 * kMillisecond); }
[[gnu::noinline]] void in_fiber() { burn(100 * kMillisecond); }

}  // namespace work

namespace {

std::vector<std::string> arguments;

void call_library(const std::string& path, Nanoseconds time) {
  void* library = dlopen(path.c_str(), RTLD_NOW);
  reinterpret_cast<void (*)(Nanoseconds)>(dlsym(library, "enter_library"))(time);
  dlclose(library);
}

void shares() {
  std::jthread worker([] {
    pthread_setname_np(pthread_self(), "worker");
    sigset_t all;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, nullptr);
    work::Solver<200>::run();
    work::wait_for_nothing(300);
  });
  thrd_t other{};
  thrd_create(
      &other, [](void* /*none*/) { return work::Solver<100>::run(), 0; }, nullptr);
  work::Solver<400>::run();
  work::nap(400 * kMillisecond);
  work::copy_in_kernel(400 * kMillisecond);
  thrd_join(other, nullptr);
}

void libraries() {
  for (std::size_t index = 1; index < arguments.size(); ++index) {
    call_library(arguments[index], 200 * kMillisecond);
  }
}

void odd_stacks() {
  work::recurse(2000, [] { burn(200 * kMillisecond); });
  std::signal(SIGUSR1, work::in_handler);
  std::raise(SIGUSR1);
  // Right above the fiber's stack there is nothing to read.
  constexpr std::size_t kSize = 1 << 16;
  char* memory =
      static_cast<char*>(mmap(nullptr, 2 * kSize, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
  mprotect(memory, kSize, PROT_READ | PROT_WRITE);
  ucontext_t outside;
  ucontext_t fiber;
  getcontext(&fiber);
  fiber.uc_stack = {memory, 0, kSize};
  fiber.uc_link = &outside;
  makecontext(&fiber, work::in_fiber, 0);
  swapcontext(&outside, &fiber);
}

// None of these calls is restarted after a signal's handler.
void system_calls() {
  int disturbed = 0;
  std::array<int, 2> ends{};
  disturbed += pipe(ends.data());
  static std::array<char, 1 << 18> bytes;
  std::jthread reader([&] {
    std::array<char, 1 << 16> sink;
    while (read(ends[0], sink.data(), sink.size()) > 0) continue;
  });
  sigset_t all;
  sigset_t none;
  sigfillset(&all);
  sigemptyset(&none);
  const int nothing = epoll_create1(0);
  const timespec moment{0, 20'000};
  for (int round = 0; round < 6000; ++round) {
    sigprocmask(SIG_SETMASK, round % 2 == 0 ? &all : &none, nullptr);
    burn(50'000);
    epoll_event event{};
    disturbed += nanosleep(&moment, nullptr) != 0 ? 1 : 0;
    disturbed += ppoll(nullptr, 0, &moment, &none) != 0 ? 1 : 0;
    disturbed += epoll_wait(nothing, &event, 1, round % 50 == 0 ? 1 : 0) != 0 ? 1 : 0;
    disturbed += write(ends[1], bytes.data(), bytes.size()) != std::ssize(bytes) ? 1 : 0;
    disturbed += sigtimedwait(&all, nullptr, &moment) >= 0 || errno != EAGAIN ? 1 : 0;
  }
  close(ends[1]);
  std::printf("%d disturbed\n", disturbed);
}

void loader() {
  const Nanoseconds end = ringside::monotonic_now() + ringside::kSecond;
  const auto repeat = [end](const std::function<void()>& step) {
    return std::jthread([=] {
      while (ringside::monotonic_now() < end) step();
    });
  };
  const std::array threads = {
      repeat([] { call_library(arguments[1], 1000); }),
      repeat([] { call_library(arguments[2], 1000); }),
      repeat([] { std::vector<std::string>(100, std::string(1000, 'x')).clear(); }),
      repeat([] { std::jthread([] { burn(100'000); }).join(); }), repeat([] {
        try {
          throw std::bad_alloc();
        } catch (const std::bad_alloc&) {
          return;
        }
      })};
}

std::array<std::atomic<int>, NSIG> received;

void signals() {
  struct sigaction action {};
  sigaction(SIGURG, nullptr, &action);
  std::printf("default %d\n", static_cast<int>(action.sa_handler == SIG_DFL));
  const auto count = +[](int number) { ++received[number]; };
  for (int number = 1; number < NSIG; ++number) std::signal(number, count);
  burn(200 * kMillisecond);
  int unasked = 0;
  for (const std::atomic<int>& each : received) unasked += each;
  std::printf("unasked %d\n", unasked);

  const itimerval once{{}, {0, 10'000}};
  setitimer(ITIMER_PROF, &once, nullptr);
  burn(100 * kMillisecond);
  std::raise(SIGURG);
  sigaction(SIGURG, nullptr, &action);
  std::printf("profiling %d, urgent %d, own %d\n", received[SIGPROF].load(),
              received[SIGURG].load(), static_cast<int>(action.sa_handler == count));

  sigset_t urgent;
  sigset_t seen;
  sigemptyset(&urgent);
  sigaddset(&urgent, SIGURG);
  sigprocmask(SIG_BLOCK, &urgent, nullptr);
  burn(50 * kMillisecond);
  sigpending(&seen);
  std::printf("pending %d\n", sigismember(&seen, SIGURG));
  kill(getpid(), SIGURG);
  sigpending(&seen);
  std::printf("pending %d, urgent %d\n", sigismember(&seen, SIGURG), received[SIGURG].load());
  sigprocmask(SIG_UNBLOCK, &urgent, &seen);
  std::printf("was blocked %d, urgent %d\n", sigismember(&seen, SIGURG), received[SIGURG].load());
}

void touch_pages() {
  const auto touch = [](const char* name, std::size_t pages) {
    pthread_setname_np(pthread_self(), name);
    const std::size_t size = pages * getpagesize();
    auto* memory = static_cast<volatile char*>(
        mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
    madvise(const_cast<char*>(memory), size, MADV_NOHUGEPAGE);
    for (std::size_t at = 0; at < size; at += getpagesize()) memory[at] = 1;
    burn(static_cast<Nanoseconds>(pages) * 50'000);
  };
  const std::jthread few(touch, "few", 500);
  const std::jthread many(touch, "many", 4000);
}

}  // namespace

int main(int count, char** words) {
  arguments = {words + 1, words + count};
  const std::map<std::string, void (*)()> modes = {
      {"shares", shares},          {"libraries", libraries},
      {"odd-stacks", odd_stacks},  {"system-calls", system_calls},
      {"loader", loader},          {"signals", signals},
      {"touch-pages", touch_pages}};
  modes.at(arguments.at(0))();
}
