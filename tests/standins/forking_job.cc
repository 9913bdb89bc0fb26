// Starts processes in every way, and from several threads at once. Each makes 100 regions.
#include <spawn.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include <csignal>
#include <cstdlib>
#include <string>
#include <thread>
#include <vector>

#include "ringside/ringside.h"
#include "standins/burn.h"

namespace {

constexpr int kRegions = 100;
constexpr int kThreads = 4;
constexpr int kForksPerThread = 10;

void make_regions(const char* name) {
  for (int index = 0; index < kRegions; ++index) const ringside::Region region(name);
}

void wait_for(pid_t child) {
  int status = 0;
  if (waitpid(child, &status, 0) != child ||
      (WIFEXITED(status) ? WEXITSTATUS(status) : WTERMSIG(status) - SIGKILL) != 0) {
    std::abort();
  }
}

template <class Child>
void in_child(Child child) {
  const pid_t pid = fork();
  if (pid == 0) child();
  wait_for(pid);
}

// NOLINTBEGIN(clang-analyzer-unix.Vfork, bugprone-unsafe-functions)
[[gnu::noinline]] void vfork_and_exec(const char* program) {
  const pid_t pid = vfork();
  if (pid == 0) _exit(execl(program, program, "vforked", nullptr));
  wait_for(pid);
}
// NOLINTEND(clang-analyzer-unix.Vfork, bugprone-unsafe-functions)

void start_one_of_each(char* program) {
  in_child([] {
    make_regions("exits");
    // It ends the parent's region as well, which must not count.
    ringside_region_end();
    std::exit(0);
  });
  in_child([] {
    make_regions("killed");
    std::raise(SIGKILL);
  });
  in_child([&] {
    make_regions("before exec");
    ringside_region_begin("open at exec");
    execl(program, program, "after exec", nullptr);
  });
  in_child([] {
    if (daemon(1, 1) == 0) make_regions("daemon");
    _exit(0);
  });
  vfork_and_exec(program);
  std::string name = "spawned";
  const std::vector<char*> words = {program, name.data(), nullptr};
  pid_t pid = 0;
  posix_spawn(&pid, program, nullptr, nullptr, words.data(), environ);
  wait_for(pid);
  // This runs no fork handlers.
  pid = static_cast<pid_t>(syscall(SYS_clone, SIGCHLD, 0, 0, 0, 0));
  if (pid == 0) {
    make_regions("cloned");
    _exit(0);
  }
  wait_for(pid);
}

}  // namespace

int main(int count, char** words) {
  if (count > 1) return make_regions(words[1]), 0;
  const ringside::Region whole("main");
  start_one_of_each(words[0]);
  std::vector<std::jthread> threads;
  threads.reserve(kThreads);
  for (int thread = 0; thread < kThreads; ++thread) {
    threads.emplace_back([] {
      for (int forks = 0; forks < kForksPerThread; ++forks) {
        make_regions("parent");
        in_child([] {
          make_regions("forked");
          burn(ringside::kMillisecond);
          _exit(0);
        });
      }
    });
  }
}
