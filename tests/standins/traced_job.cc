// A job for the tracer of native functions. Its first argument chooses what it does, and it prints
// what it knows the trace should say.
#include <dlfcn.h>
#include <pthread.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <ucontext.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <csetjmp>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <fstream>
#include <string_view>

#if defined(__clang__)
#define TRACED extern "C" [[gnu::noinline]]
#else
#define TRACED extern "C" [[gnu::noipa]]
#endif

namespace {
volatile long sink = 0;
volatile long handled = 0;
std::jmp_buf jump_target;
ucontext_t main_context;
ucontext_t fiber_context;

struct Cleanup {
  ~Cleanup() { sink = sink + 1000; }
};
}  // namespace

TRACED void leaf() { sink = sink + 1; }
TRACED void tail_calls() { leaf(); }
TRACED void calls_twice() {
  leaf();
  leaf();
  sink = sink + 1;
}
// NOLINTNEXTLINE(misc-no-recursion)
TRACED void descends(int levels) {
  if (levels > 1) descends(levels - 1);
  sink = sink + 1;
}

TRACED void throws() { throw 7; }
TRACED void cleans_up(void (*function)()) {
  const Cleanup cleanup;
  sink = sink + 1;
  function();
}
TRACED int catches() {
  try {
    cleans_up(throws);
  } catch (int value) {
    leaf();
    return value;
  }
  return 0;
}

TRACED int catches_at_once() {
  try {
    throws();
  } catch (int value) {
    return value;
  }
  return 0;
}

TRACED void jumps() { std::longjmp(jump_target, 1); }
TRACED void is_jumped_over() {
  jumps();
  sink = sink + 1;
}
// Its callees lie deeper on the stack than the calls that were jumped over.
TRACED void run_on_large_frame() {
  std::array<volatile char, 512> room;
  room[0] = 1;
  calls_twice();
  sink = sink + room[0];
}
TRACED void sets_jump() {
  if (setjmp(jump_target) == 0) is_jumped_over();
  run_on_large_frame();
  sink = sink + 1;
}

TRACED void exits_thread() { pthread_exit(nullptr); }
TRACED void* runs_thread(void* calls) {
  for (long call = 0; call < *static_cast<long*>(calls); ++call) calls_twice();
  cleans_up(exits_thread);
  return nullptr;
}

TRACED pid_t forks() {
  const pid_t child = fork();
  leaf();
  return child;
}

TRACED void yields() {
  swapcontext(&fiber_context, &main_context);
  sink = sink + 1;
}
TRACED void runs_fiber() {
  for (int turn = 0; turn < 5; ++turn) yields();
}
TRACED void resumes() {
  swapcontext(&main_context, &fiber_context);
  sink = sink + 1;
}

TRACED void counts_signal() { handled = handled + 1; }
TRACED void handles(int /*signal*/) { counts_signal(); }

TRACED long double mixes(int a, long b, int c, int d, int e, int f, int on_stack, double x,
                         double y, long double z) {
  return static_cast<long double>(a + b + c + d + e + f + on_stack) + x * y + z;
}

TRACED void* asks_for_caller() { return __builtin_return_address(0); }
TRACED void* opens(const char* path) { return dlopen(path, RTLD_NOW); }

TRACED void blocks() {
  std::puts("blocked");
  std::fflush(stdout);
  pause();
  sink = sink + 1;
}
TRACED void waits() {
  blocks();
  sink = sink + 1;
}
TRACED void spins(long calls) {
  for (long call = 0; call < calls; ++call) calls_twice();
}

// Beginnings that compilers write now and then. Each returns its argument plus one.
extern "C" long begins_with_branch(long), begins_with_load(long), begins_with_call(long),
    begins_with_indirect_call(long, long (*)(long)), loops_at_start(long), is_short(long);
#if defined(__x86_64__)
asm(R"(
  .macro function name
  .type \name, @function
\name:
  .cfi_startproc
  .endm
  .macro done name
  .cfi_endproc
  .size \name, . - \name
  .endm
  .pushsection .rodata
one: .quad 1
  .popsection
  .pushsection .text
  function begins_with_branch
  test %edi, %edi
  jz 1f
  lea 1(%rdi), %rax
  ret
1:
  mov $1, %eax
  ret
  done begins_with_branch
  function begins_with_load
  endbr64
  mov one(%rip), %rax
  add %rdi, %rax
  ret
  done begins_with_load
  function begins_with_call
  push %rax
  .cfi_def_cfa_offset 16
  call begins_with_load
  pop %rcx
  .cfi_def_cfa_offset 8
  ret
  done begins_with_call
  function begins_with_indirect_call
  sub $8, %rsp
  .cfi_def_cfa_offset 16
  call *%rsi
  pop %rcx
  .cfi_def_cfa_offset 8
  ret
  done begins_with_indirect_call
  function is_short
  lea 1(%rdi), %eax
  ret
  done is_short
  function loops_at_start
  xor %eax, %eax
1:
  inc %eax
  cmp %edi, %eax
  jle 1b
  ret
  done loops_at_start
  .popsection
)");
#endif

namespace {

void run_threads(long calls) {
  std::array<pthread_t, 3> threads{};
  for (pthread_t& thread : threads) pthread_create(&thread, nullptr, runs_thread, &calls);
  for (const pthread_t thread : threads) pthread_join(thread, nullptr);
}

void leave_in_odd_ways() {
  tail_calls();
  std::printf("%d\n", catches());
  sets_jump();
  if (forks() == 0) _exit(0);
  wait(nullptr);
  static std::array<char, 1 << 16> stack;
  getcontext(&fiber_context);
  fiber_context.uc_stack = {stack.data(), 0, stack.size()};
  fiber_context.uc_link = &main_context;
  makecontext(&fiber_context, runs_fiber, 0);
  for (int turn = 0; turn < 6; ++turn) resumes();
  run_threads(0);
  std::printf("%ld\n", sink / 1000);
}

void begin_in_odd_ways() {
  std::printf("%Lg %d\n", mixes(1, 2, 3, 4, 5, 6, 7, 1.5, 3, 0.25L), asks_for_caller() != nullptr);
#if defined(__x86_64__)
  std::printf("%ld %ld %ld %ld %ld %ld %ld\n", begins_with_branch(0), begins_with_branch(1),
              begins_with_load(2), begins_with_call(3),
              begins_with_indirect_call(4, begins_with_load), loops_at_start(5), is_short(6));
#endif
}

void take_signals() {
  std::signal(SIGALRM, handles);
  itimerval timer{{0, 100}, {0, 100}};
  setitimer(ITIMER_REAL, &timer, nullptr);
  long calls = 0;
  for (; handled < 500; ++calls) leaf();
  timer = {};
  setitimer(ITIMER_REAL, &timer, nullptr);
  std::printf("%ld %ld\n", calls, handled);
}

void use_library(const char* path, int rounds) {
  for (int round = 0; round < rounds; ++round) {
    void* library = opens(path);
    reinterpret_cast<void (*)()>(dlsym(library, "library_entry"))();
    dlclose(library);
  }
}

long count_mappings() {
  std::ifstream maps("/proc/self/maps");
  return std::count(std::istreambuf_iterator(maps), {}, '\n');
}

void reload(const char* path) {
  use_library(path, 2);
  const long before = count_mappings();
  use_library(path, 200);
  std::puts(count_mappings() < before + 10 ? "no leak" : "mappings leak");
}

}  // namespace

int main(int count, char** words) {
  const std::string_view what = count > 1 ? words[1] : "";
  const long number = count > 2 ? std::strtol(words[2], nullptr, 10) : 0;
  if (what == "leave") leave_in_odd_ways();
  if (what == "throw") std::printf("%d\n", catches() + catches_at_once());
  if (what == "begin") begin_in_odd_ways();
  if (what == "threads") run_threads(number);
  if (what == "deep") descends(static_cast<int>(number));
  if (what == "signals") take_signals();
  if (what == "library") use_library(words[2], 2);
  if (what == "reload") reload(words[2]);
  if (what == "spin" || what == "wait") spins(number);
  if (what == "wait") waits();
  return 0;
}
