// Stands in for NCCL 2.28, and makes the callbacks of all-reduces on two channels. With STEPS above
// 0 they cross a network, in that many steps for each channel and direction.
//
//   compare STEPS ROUNDS PLUGIN...     prints, for each round, each plugin's ns per collective
//   pace    STEPS RATE RANK PLUGIN     one of eight ranks, with RATE collectives a second, for ever
#include <dlfcn.h>
#include <pthread.h>
#include <unistd.h>

#include <cstdio>
#include <cstdlib>
#include <string_view>

#include "base/clock.h"
#include "probe/nccl/abi.h"

namespace {

using namespace ringside;
using namespace ringside::probe::nccl;

constexpr int kRanks = 8;
constexpr std::uint8_t kChannels = 2;

class Library {
 public:
  void open(const char* path, int rank, int steps) {
    plugin_ = static_cast<Plugin<InitV5>*>(dlsym(dlopen(path, RTLD_NOW), "ncclProfiler_v5"));
    if (plugin_ == nullptr) std::abort();
    plugin_->init(&context_, 1, &mask_, "world", steps > 0 ? kRanks : 1, kRanks, rank, nullptr);
    event_.rank = rank;
    steps_ = steps;
  }

  // `device_time` is when its kernel starts and ends.
  void all_reduce(std::size_t count, const std::array<std::uint64_t, 2>& device_time) {
    void* call = enqueue(count);
    std::array<void*, 2 * kChannels> operations{};
    for (int index = 0; steps_ > 0 && index < 2 * kChannels; ++index) {
      const int peer = (event_.rank + (index % 2 != 0 ? 1 : kRanks - 1)) % kRanks;
      event_.proxy_op = {pid_,     static_cast<std::uint8_t>(index / 2), peer, steps_, 1 << 22,
                         index % 2};
      operations[index] = start(kProxyOp, call);
      change(operations[index], kOpInProgress);
    }
    std::array<void*, kChannels> kernels{};
    for (std::uint8_t channel = 0; channel < kChannels; ++channel) {
      event_.kernel = {channel, device_time[0]};
      kernels[channel] = start(kKernelCh, call);
    }
    if (steps_ > 0) transfer(operations);
    for (void* operation : operations) stop(operation);
    for (void* kernel : kernels) {
      change(kernel, kKernelChStop, device_time[1]);
      stop(kernel);
    }
  }

 private:
  void* enqueue(std::size_t count) {
    constexpr int kGroupStartApiStop = 23;
    void* api_group = start(kGroupApi, nullptr);
    change(api_group, kGroupStartApiStop);
    event_.coll_api = {"AllReduce", count, "ncclBfloat16", 0, nullptr, false};
    void* api_call = start(kCollApi, api_group);
    stop(api_call);
    change(api_group, kGroupEndApiStart);
    void* group = start(kGroup, nullptr);
    event_.coll = {{sequence_++, "AllReduce", nullptr, nullptr, count, 0, "ncclBfloat16", kChannels,
                    9, "RING", "SIMPLE"},
                   group};
    void* call = start(kColl, api_call);
    stop(call);
    stop(group);
    stop(api_group);
    return call;
  }

  // Each operation keeps a few steps posted ahead of the one that moves.
  void transfer(const std::array<void*, 2 * kChannels>& operations) {
    constexpr int kAhead = 4;
    constexpr std::uint64_t kStepBytes = 1 << 16;
    std::array<std::array<void*, kAhead>, 2 * kChannels> posted{};
    for (int step = 0; step < steps_ + kAhead; ++step) {
      for (int index = 0; index < 2 * kChannels; ++index) {
        const bool is_send = index % 2 != 0;
        void*& handle = posted[index][step % kAhead];
        change(handle, is_send ? kStepSendPeerWait : kStepRecvFlushWait, kStepBytes);
        change(handle, is_send ? kStepSendWait : kStepRecvGpuWait, kStepBytes);
        stop(handle);
        event_.step = step;
        handle = step < steps_ ? start(kProxyStep, operations[index]) : nullptr;
        change(handle, is_send ? kStepSendGpuWait : kStepRecvWait);
      }
    }
  }

  void* start(EventType type, void* parent) {
    event_.type = type;
    event_.parent = parent;
    void* handle = nullptr;
    plugin_->start(context_, &handle, &event_);
    return handle;
  }
  void change(void* handle, int state, std::uint64_t argument = 0) const {
    if (handle != nullptr) plugin_->change_state(handle, state, &argument);
  }
  void stop(void* handle) const {
    if (handle != nullptr) plugin_->stop(handle);
  }

  Plugin<InitV5>* plugin_ = nullptr;
  void* context_ = nullptr;
  int mask_ = 0;
  int steps_ = 0;
  pid_t pid_ = getpid();
  std::uint64_t sequence_ = 0;
  Event<5> event_{};
};

// The pauses let caches and predictors go cold, as a job's other work does.
void compare(int steps, long rounds, char** paths, int count) {
  constexpr int kCallsInRound = 16;
  static std::array<Library, 4> libraries;
  for (int index = 0; index < count; ++index) libraries.at(index).open(paths[index], 0, steps);
  for (; rounds > 0; --rounds) {
    for (int index = 0; index < count; ++index) {
      sleep_for(kMillisecond / 2);
      const Nanoseconds began = monotonic_now();
      for (int call = 0; call < kCallsInRound; ++call) libraries[index].all_reduce(1 << 19, {1, 2});
      std::printf("%f ", static_cast<double>(monotonic_now() - began) / kCallsInRound);
    }
    std::printf("\n");
  }
}

[[noreturn]] void pace(int steps, long rate, int rank, const char* path) {
  // The agent watches each thread, and a rank of PyTorch has about this many.
  constexpr int kIdleThreads = 20;
  constexpr std::array<std::size_t, 5> kCounts = {1 << 19, 1 << 22, 1 << 19, 3 << 20, 2};
  constexpr int kKernelTimeSpread = 100'000;
  for (int index = 0; index < kIdleThreads; ++index) {
    pthread_t thread{};
    pthread_create(
        &thread, nullptr,
        [](void*) -> void* {
          for (;;) pause();
        },
        nullptr);
  }
  Library library;
  library.open(path, rank, steps);
  const Nanoseconds began = monotonic_now();
  for (long call = 0;; ++call) {
    const timespec due = to_timespec(began + call * kSecond / rate);
    clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &due, nullptr);
    const std::uint64_t start = epoch_now() + random() % kKernelTimeSpread;
    library.all_reduce(kCounts[call % kCounts.size()],
                       {start, start + random() % kKernelTimeSpread});
  }
}

}  // namespace

int main(int count, char** words) {
  const auto number = [&](int index) {
    return static_cast<int>(std::strtol(words[index], nullptr, 10));
  };
  if (count == 6 && std::string_view(words[1]) == "pace") {
    pace(number(2), number(3), number(4), words[5]);
  }
  if (count < 5 || std::string_view(words[1]) != "compare") return 2;
  compare(number(2), number(3), words + 4, count - 4);
}
