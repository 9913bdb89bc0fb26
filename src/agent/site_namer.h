#pragma once

#include <thread>

#include "agent/collector.h"
#include "symbols/module.h"

namespace ringside {

// Gives native call sites their functions and lines, so that the recording keeps them. Debug
// information can be slow to read, so it has a thread of its own.
class SiteNamer {
 public:
  explicit SiteNamer(Collector& collector);

  // Stops the thread, and names what is left.
  void finish();

 private:
  void name_new_sites();

  Collector& collector_;
  std::map<std::string, Module> modules_;
  std::jthread thread_;
};

}  // namespace ringside
