#pragma once

#include <optional>
#include <string>

#include "topology/rccl/known_machines.h"
#include "topology/view.h"

namespace ringside::topology::rccl {

struct Recognition {
  std::string id;
  std::string rule;  // Which of RCCL's six ways of matching found it.
  int channels;
  // RCCL divides a GPU's whole bandwidth by this, whatever the links can carry.
  int shares;
  Options options = {};
};

std::optional<Recognition> recognise(const View& view);

// On one node that looks like a Rome server and is not in its table, RCCL searches for two rings.
bool searches_only_two_rings(const View& view);

}  // namespace ringside::topology::rccl
