// Typical nodes, described from their makers' published specifications. Most bus ids are made up.
#pragma once

#include <string_view>
#include <vector>

#include "topology/machine.h"

namespace ringside::topology {

struct CatalogueEntry {
  std::string_view name;
  std::string_view summary;
  Machine (*make)();
};

const std::vector<CatalogueEntry>& catalogue();

// Letter case and punctuation do not matter, nor does a leading DGX or HGX. Throws if there is
// none.
Machine catalogue_machine(std::string_view name);

}  // namespace ringside::topology
