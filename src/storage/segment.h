// A segment is the unit of writing: a short header and one checksummed zstd frame. Files are
// sequences of segments, so whatever was written before a crash stays readable.
#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace ringside {

std::string make_segment(std::string_view content);

// Removes the first segment from `bytes` and returns its content. Nothing if `bytes` ends before
// the segment does. Throws DamagedData or NewerFormat.
std::optional<std::string> take_segment(std::string_view& bytes);

}  // namespace ringside
