#pragma once

#include <sys/stat.h>

#include <utility>

#include "base/clock.h"
#include "base/files.h"

namespace ringside {

// Skips an expensive check, such as listing a directory, while a cheap indicator stays the same.
template <class Indicator>
class ChangeDetector {
 public:
  // For `blind_time` after the indicator has changed, further changes may not show in it.
  explicit ChangeDetector(Nanoseconds blind_time) : blind_time_(blind_time) {}

  // If this returns true, the caller must do the expensive check.
  bool needs_check(const Indicator& indicator) {
    const Nanoseconds now = monotonic_now();
    if (indicator == Indicator() || std::exchange(indicator_, indicator) != indicator) {
      changed_ = now;
    }
    if (checked_ - changed_ > blind_time_ && now - checked_ < kLongestSkip) return false;
    checked_ = now;
    return true;
  }

 private:
  // The check can fail, and a sandbox can fake the indicator, so it is repeated this often anyway.
  static constexpr Nanoseconds kLongestSkip = 10 * kSecond;

  Nanoseconds blind_time_;
  // The default value means unknown.
  Indicator indicator_{};
  Nanoseconds changed_ = 0;
  Nanoseconds checked_ = 0;
};

// For a node-local directory.
class DirectoryChanges {
 public:
  bool needs_listing(const Path& directory) {
    struct stat status {};
    stat(directory.c_str(), &status);
    return times_.needs_check(status.st_mtim.tv_sec * kSecond + status.st_mtim.tv_nsec);
  }

 private:
  // Some file systems keep whole seconds.
  ChangeDetector<Nanoseconds> times_{2 * kSecond};
};

}  // namespace ringside
