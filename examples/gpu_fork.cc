// Processes that fork before and after using the GPU, while all of them allocate and free its
// memory at once. It is built for HIP or CUDA.
//
//   ringside run --trace -o run -- ringside-example-gpu-fork
//   ringside report run
#include <sys/wait.h>
#include <unistd.h>

#include <cstdio>
#include <cstdlib>
#include <thread>
#include <vector>

#ifdef USES_HIP
#include <hip/hip_runtime_api.h>
#define GPU(name) hip##name
#else
#include <cuda_runtime_api.h>
#define GPU(name) cuda##name
#endif

namespace {

constexpr int kEarlyChildren = 3;
constexpr int kLateChildren = 4;
constexpr int kRounds = 50;
constexpr std::size_t kBytes = 3 << 20;

void require(bool holds, const char* problem) {
  if (holds) return;
  std::fprintf(stderr, "process %d: %s\n", getpid(), problem);
  _exit(1);
}

void check(GPU(Error_t) error) { require(error == GPU(Success), GPU(GetErrorString)(error)); }

void use_gpu() {
  for (int round = 0; round < kRounds; ++round) {
    void* memory = nullptr;
    char last = 0;
    check(GPU(Malloc)(&memory, kBytes));
    check(GPU(Memset)(memory, round, kBytes));
    check(GPU(Memcpy)(&last, static_cast<char*>(memory) + kBytes - 1, 1, GPU(MemcpyDeviceToHost)));
    check(GPU(Free)(memory));
    require(last == round, "the GPU's memory is not what it was set to");
  }
  dprintf(STDOUT_FILENO, "process %d made %d allocations of %zu bytes\n", getpid(), kRounds,
          kBytes);
}

// The child ends by exit, and so runs the handlers that it has inherited.
template <class Work>
pid_t start_child(Work work) {
  const pid_t child = fork();
  require(child >= 0, "cannot fork");
  if (child > 0) return child;
  work();
  std::exit(0);
}

}  // namespace

int main(int count, char** arguments) {
  if (count > 1) {
    use_gpu();
    return 0;
  }
  std::vector<pid_t> children;
  children.reserve(kEarlyChildren + kLateChildren + 1);
  for (int index = 0; index < kEarlyChildren; ++index) children.push_back(start_child(use_gpu));
  use_gpu();

  // From here on a child can use the GPU only after exec. The others are like a data loader's.
  for (int index = 0; index < kLateChildren; ++index) {
    children.push_back(start_child([] { usleep(300'000); }));
  }
  std::thread busy(use_gpu);
  children.push_back(start_child([&] {
    execl("/proc/self/exe", arguments[0], "--worker", nullptr);
    _exit(1);
  }));
  busy.join();

  for (const pid_t child : children) {
    int status = 0;
    require(waitpid(child, &status, 0) == child && status == 0, "a child has failed");
  }
}
