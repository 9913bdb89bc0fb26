#pragma once

#include <condition_variable>
#include <future>

#include "base/clock.h"

namespace ringside {

inline void sleep_unless_stopped(const std::stop_token& stop, Nanoseconds duration) {
  std::mutex mutex;
  std::unique_lock lock(mutex);
  std::condition_variable_any sleeper;
  sleeper.wait_for(lock, stop, std::chrono::nanoseconds(duration), [] { return false; });
}

inline bool is_busy(const auto& future) {
  return future.valid() && future.wait_for(std::chrono::seconds(0)) != std::future_status::ready;
}

}  // namespace ringside
