// Waiting on a word that other processes map too.
#pragma once

#include <linux/futex.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <climits>
#include <cstdint>

#include "base/clock.h"

namespace ringside {

inline void futex_wait(const std::uint32_t& word, std::uint32_t expected, Nanoseconds timeout) {
  const timespec time = to_timespec(timeout);
  syscall(SYS_futex, &word, FUTEX_WAIT, expected, &time, nullptr, 0);
}

inline void futex_wake_all(const std::uint32_t& word) {
  syscall(SYS_futex, &word, FUTEX_WAKE, INT_MAX, nullptr, nullptr, 0);
}

}  // namespace ringside
