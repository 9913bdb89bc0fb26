// A timeline, for other tools. Each returns what is missing from it, as sentences, and throws
// std::runtime_error if it cannot write.
#pragma once

#include <ostream>

#include "model/profile/summary.h"

namespace ringside {

using Notes = std::vector<std::string>;

Notes write_perfetto(const Selection& selection, std::ostream& out);
Notes write_folded(const Selection& selection, Grouping grouping, std::ostream& out);
Notes write_hatchet(const Selection& selection, Grouping grouping, std::ostream& out);
// For these two, the file must be empty.
Notes write_sqlite(const Selection& selection, const Path& path);
Notes write_rocpd(const Selection& selection, const Path& path);

}  // namespace ringside
