// Child processes for what can block for ever or crash: drivers, vendors' libraries, the memory of
// a stuck process, and files on a network.
#pragma once

#include <sys/types.h>

#include <functional>
#include <optional>

#include "base/descriptor.h"
#include "storage/log.h"

namespace ringside {

// Runs `work` in a child that has no descriptor but `kept`, and that is killed when the calling
// thread ends. Returns what fork does.
pid_t start_helper(const char* name, int kept, const std::function<void()>& work);

// A helper process that fills in tables. Nobody waits for it.
class HelperTask {
 public:
  explicit HelperTask(const std::function<void(AgentLog&)>& work);
  HelperTask(const HelperTask&) = delete;
  HelperTask& operator=(const HelperTask&) = delete;
  ~HelperTask();

  // Nothing while the helper runs. The tables are empty if it has failed, or has taken too long.
  std::optional<AgentLog> result();

 private:
  Descriptor answer_;
  pid_t pid_;
  Nanoseconds started_ = monotonic_now();
};

}  // namespace ringside
