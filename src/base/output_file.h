// The files that a command writes for its user. An earlier file stays until the new one is whole,
// and passes on its owner, permissions and links.
#pragma once

#include <functional>
#include <iosfwd>

#include "base/files.h"

namespace ringside {

// The path may also name a pipe, a device or /dev/stdout. Throws.
void write_output(const Path& path, const std::function<void(std::ostream&)>& write);

// For a writer that opens the file itself: `write` gets the path of an empty file. Throws.
void write_output_through_draft(const Path& path, const std::function<void(const Path&)>& write);

}  // namespace ringside
