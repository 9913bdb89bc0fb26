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

// RCCL limits its search to two rings on a single node of 5 to 8 GPUs with xGMI that matches no
// model.
bool searches_only_two_rings(const View& view);

}  // namespace ringside::topology::rccl
