// Calls the library from the very top of a coroutine's stack, above which nothing may be read. It
// is bound to the library before any constructor runs.
#include <dlfcn.h>
#include <sys/mman.h>
#include <ucontext.h>
#include <unistd.h>

#include <cstdint>
#include <cstdio>
#include <cstring>

// NOLINTBEGIN(readability-identifier-naming): the library's names.
extern "C" int ncclGroupStart();
extern "C" void set_body(int (*body)(const char*, const std::intptr_t*));
// NOLINTEND(readability-identifier-naming)

namespace {

int result = -1;

void call_library() { result = ncclGroupStart(); }

}  // namespace

int main() {
  constexpr std::size_t kStackSize = 1 << 20;
  set_body([](const char* /*name*/, const std::intptr_t* /*arguments*/) { return 0; });
  void* stack =
      mmap(nullptr, kStackSize + getpagesize(), PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  mprotect(stack, kStackSize, PROT_READ | PROT_WRITE);
  ucontext_t caller{};
  ucontext_t coroutine{};
  getcontext(&coroutine);
  coroutine.uc_stack = {stack, 0, kStackSize};
  coroutine.uc_link = &caller;
  makecontext(&coroutine, call_library, 0);
  swapcontext(&caller, &coroutine);

  Dl_info place{};
  dladdr(reinterpret_cast<void*>(ncclGroupStart), &place);
  const bool is_hooked = std::strstr(place.dli_fname, "libringside") != nullptr;
  std::printf("ncclGroupStart is %s, and gave %d\n", is_hooked ? "hooked" : "not hooked", result);
}
