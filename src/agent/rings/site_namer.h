#pragma once

#include <future>

#include "agent/rings/collector.h"
#include "inspect/symbols/module.h"

namespace ringside {

// Gives native call sites their functions and lines, so that the recording keeps them. Debug
// information can be slow to read, so that is done on a thread of its own.
class SiteNamer {
 public:
  explicit SiteNamer(Collector& collector) : collector_(collector) {}

  // Starts naming the new sites, without waiting.
  void poll();
  // Names the remaining sites, and waits for that.
  void finish();

 private:
  using Sites = std::vector<std::pair<std::uint64_t, SiteFrame>>;

  void name(const Sites& sites);

  Collector& collector_;
  std::map<std::string, Module> modules_;
  std::future<void> naming_;
};

}  // namespace ringside
