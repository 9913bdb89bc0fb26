#pragma once

#include <map>

#include "agent/profile/code_history.h"

namespace ringside {

// Names the call sites in one program's regions.
class SiteLabels {
 public:
  explicit SiteLabels(CodeHistory& code) : code_(code) {}

  // "solve (mesh.cc:12)", or without debug information "solve (a.out+0x1234)".
  const std::string& label(std::uint64_t return_address, std::uint64_t ticks);

 private:
  CodeHistory& code_;
  std::map<std::pair<const Module*, std::uint64_t>, std::string> labels_;
};

}  // namespace ringside
