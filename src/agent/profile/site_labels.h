#pragma once

#include <map>

#include "agent/profile/code_history.h"

namespace ringside {

// Names the call sites in one program's regions.
class SiteLabels {
 public:
  explicit SiteLabels(CodeHistory& code) : code_(code) {}

  // "mesh.cc:12 in solve", or without debug information "a.out+0x1234 in solve". The place comes
  // first, because tables cut the long names of templates short.
  const std::string& label(std::uint64_t return_address, std::uint64_t ticks);

 private:
  CodeHistory& code_;
  std::map<std::pair<const Module*, std::uint64_t>, std::string> labels_;
};

}  // namespace ringside
