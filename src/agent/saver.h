#pragma once

#include <thread>

#include "agent/rings/collector.h"
#include "storage/folder.h"

namespace ringside {

// Writes the collector's tables to the recording twice a second, on a thread of its own.
class Saver {
 public:
  Saver(Collector& collector, const Path& folder);

  // These return whether the write succeeded. Any thread may call them.
  bool save_now() { return save(false); }
  // Stops the thread and writes a full copy.
  bool save_last();

  bool folder_is_gone() const;

 private:
  void run(const std::stop_token& stop);
  bool attempt(const std::function<void()>& write);
  bool save(bool full_copy);

  Collector& collector_;
  Path folder_;
  std::mutex mutex_;
  FolderWriter writer_;
  std::vector<Path> drained_rings_;
  std::atomic<bool> created_ = false;
  bool failing_ = false;
  std::jthread thread_;
};

}  // namespace ringside
