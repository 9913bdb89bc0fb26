// A user's profiler plugin, of interface version VERSION. As real ones do, it hands out pointers
// and follows them. It prints what it gets.
#include <cstdio>
#include <cstdlib>
#include <string>

#include "probe/nccl/abi.h"

namespace {

namespace nccl = ringside::probe::nccl;

struct Named {
  std::string name;
};

int* mask_in_use = nullptr;

const char* name_of(const void* object) {
  return object != nullptr ? static_cast<const Named*>(object)->name.c_str() : "-";
}

[[maybe_unused]] std::string text_of(const char* name) { return name; }
[[maybe_unused]] std::string text_of(std::uint8_t number) { return std::to_string(number); }

int open(void** context, int* mask, int rank) {
  std::setvbuf(stdout, nullptr, _IOLBF, 0);
  const char* wanted = std::getenv("OTHER_PLUGIN_MASK");
  *mask = wanted != nullptr ? static_cast<int>(std::strtol(wanted, nullptr, 0)) : 0;
  mask_in_use = mask;
  *context = new Named{"context"};
  std::printf("init rank %d\n", rank);
  return 0;
}

#if VERSION <= 3
int init(void** context, int* mask) { return open(context, mask, -1); }
#elif VERSION == 4
int init(void** context, int* mask, const char* /*name*/, std::uint64_t /*id*/, int /*nodes*/,
         int /*size*/, int rank, nccl::Logger /*logger*/) {
  return open(context, mask, rank);
}
#elif VERSION >= 8
int init(void** context, std::uint64_t /*id*/, int* mask, const char* /*name*/, int /*nodes*/,
         int /*size*/, int rank, nccl::Logger /*logger*/, void* config) {
  return config != nullptr ? open(context, mask, rank) : 1;
}
#else
int init(void** context, std::uint64_t /*id*/, int* mask, const char* /*name*/, int /*nodes*/,
         int /*size*/, int rank, nccl::Logger /*logger*/) {
  return open(context, mask, rank);
}
#endif

int start(void* context, void** handle, void* description) {
  const auto& event = *static_cast<const nccl::Event<VERSION>*>(description);
  std::string name = "type" + std::to_string(event.type);
  if (event.type == nccl::kColl) {
    name = "coll:" + text_of(event.coll.function) + ":" + std::to_string(event.coll.count);
  }
  if (event.type == nccl::kProxyOp) name = "proxy:" + std::to_string(event.proxy_op.peer);
  std::printf("start %s in %s under %s\n", name.c_str(), name_of(context), name_of(event.parent));
  *handle = new Named{name};
  return 0;
}

#if VERSION >= 8
int stop(void* handle, void* event) {
  std::printf("stop %s, %s a time\n", name_of(handle), event != nullptr ? "with" : "without");
  return 0;
}
#else
int stop(void* handle) {
  std::printf("stop %s\n", name_of(handle));
  return 0;
}
#endif

int change_state(void* handle, int state, void* arguments) {
  [[maybe_unused]] const auto* word =
      static_cast<const std::size_t*>(nccl::without_timestamp<VERSION>(arguments));
  const bool has_size = VERSION >= 5 && state == nccl::kStepSendWait;
  std::printf("state %d of %s\n", state, name_of(handle));
  if (has_size) std::printf("%zu bytes\n", *word);
  return 0;
}

int finalize(void* context) {
  std::printf("finalize %s\n", name_of(context));
  return 0;
}

}  // namespace

extern "C" {
// NOLINTNEXTLINE(readability-identifier-naming): a macro gives the library's name for it.
nccl::Plugin<decltype(&init), decltype(&stop)> SYMBOL = {"Other", init,         start,
                                                         stop,    change_state, finalize};

void set_other_plugin_mask(int mask) { *mask_in_use = mask; }
}
