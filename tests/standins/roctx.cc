// Stands in for a ROCTx library, with IS_LIBRARY, or else for a Python extension that is linked
// with one. Levels and ids are as AMD's libraries give them.
#include <cstdint>
#include <cstdio>
#include <thread>

// NOLINTBEGIN(readability-identifier-naming)
extern "C" {
void roctxMarkA(const char* message);
int roctxRangePushA(const char* message);
int roctxRangePop();
std::uint64_t roctxRangeStartA(const char* message);
void roctxRangeStop(std::uint64_t id);
[[gnu::weak]] int roctxProfilerPause(std::uint64_t thread);
[[gnu::weak]] int roctxProfilerResume(std::uint64_t thread);
}
// NOLINTEND(readability-identifier-naming)

#if IS_LIBRARY

static thread_local int level = 0;
static std::uint64_t last_id = 40;

void roctxMarkA(const char* message) { std::printf("the library saw %s\n", message); }
int roctxRangePushA(const char* /*message*/) { return level++; }
int roctxRangePop() { return level > 0 ? --level : -1; }
std::uint64_t roctxRangeStartA(const char* /*message*/) { return ++last_id; }
void roctxRangeStop(std::uint64_t id) {
  std::printf("the library stopped %d\n", static_cast<int>(id));
}

#else

extern "C" void use_roctx() {
  const int outer = roctxRangePushA("outer");
  const int inner = roctxRangePushA("aten::mm, seq = 7, op_id = 12");
  roctxMarkA("a mark");
  const std::uint64_t id = roctxRangeStartA("handed over");
  const int first = roctxRangePop();
  const int second = roctxRangePop();
  std::jthread(roctxRangeStop, id).join();
  std::printf("levels %d %d %d %d %d\n", outer, inner, first, second, roctxRangePop());
  if (roctxProfilerPause == nullptr) return;
  roctxProfilerPause(0);
  roctxRangePushA("paused");
  roctxRangePop();
  roctxProfilerResume(0);
}

#endif
