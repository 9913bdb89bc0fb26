// Settings at the end of a program or library, where the loader does not look. They are NAME=VALUE
// entries, each followed by a NUL; then their size in eight hexadecimal digits, and a mark.
#pragma once

#include <string>
#include <string_view>

namespace ringside {

// What to append to the file.
std::string embedded_form(std::string_view settings);

// "" if the file has none.
std::string read_embedded_settings(int descriptor);

}  // namespace ringside
