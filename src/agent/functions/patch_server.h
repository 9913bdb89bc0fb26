#pragma once

#include <atomic>
#include <map>
#include <thread>

#include "abi/patch_message.h"
#include "base/files.h"
#include "inspect/functions/plan.h"

namespace ringside {

// Before the job starts, which asks at once. Throws std::system_error.
Descriptor listen_for_modules(const Path& ring_directory);

// Tells the job's processes how to patch their modules, on a thread of its own, and tells the user
// what is left alone.
class PatchServer {
 public:
  // Does nothing without a listener.
  PatchServer(const FunctionChoice& choice, Descriptor listener);
  PatchServer(const PatchServer&) = delete;
  PatchServer& operator=(const PatchServer&) = delete;

  void warn_if_nothing_is_chosen() const;

 private:
  struct Plan {
    std::string path;
    std::vector<Patch> patches;
    std::string names;
    bool has_llvm_unwinder = false;
    bool has_told_results = false;
  };

  void accept_all(const Descriptor& listener, const std::stop_token& stop);
  void serve(const Descriptor& connection, const std::stop_token& stop);
  Plan& plan_for(Descriptor file, const std::stop_token& stop);

  const FunctionChoice& choice_;
  std::map<FileVersion, Plan> plans_;
  std::atomic<bool> has_chosen_ = false;
  bool has_told_lost_file_ = false;
  std::jthread thread_;
};

}  // namespace ringside
