// What the back ends for AMD's two tracing libraries share about calls of HIP.
#pragma once

#include <pthread.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <array>
#include <cstdint>
#include <string_view>

namespace ringside::gpu {

// Calls that surround nearly every other call and do no work, then calls that return no status.
// Each is followed by a NUL.
inline constexpr std::array<std::string_view, 16> kHipCallsLeftOut = {"hipGetDevice",
                                                                      "hipGetDeviceCount",
                                                                      "hipGetLastError",
                                                                      "hipExtGetLastError",
                                                                      "hipPeekAtLastError",
                                                                      "hipSetDevice",
                                                                      "__hipPushCallConfiguration",
                                                                      "__hipPopCallConfiguration",
                                                                      "hipApiName",
                                                                      "hipCreateChannelDesc",
                                                                      "hipGetCmdName",
                                                                      "hipGetErrorName",
                                                                      "hipGetErrorString",
                                                                      "hipKernelNameRef",
                                                                      "hipKernelNameRefByPtr",
                                                                      "hipGetStreamDeviceId"};

// The graph is the first argument of these.
constexpr bool launches_hip_graph(std::string_view call) {
  return call.starts_with("hipGraphLaunch");
}

// The libraries' own thread ids are still the parent's after a fork.
class CallingThread {
 public:
  static void watch_forks() {
    pthread_atfork(nullptr, nullptr, [] { known_id = 0; });
  }

  static std::int32_t id() {
    if (known_id == 0) known_id = static_cast<std::int32_t>(syscall(SYS_gettid));
    return known_id;
  }

 private:
  [[gnu::tls_model("initial-exec")]] static inline thread_local std::int32_t known_id = 0;
};

}  // namespace ringside::gpu
