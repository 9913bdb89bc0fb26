#include "import/scan.h"

#include <algorithm>

namespace ringside::importer {

bool has_any(std::string_view text, std::initializer_list<std::string_view> parts) {
  return std::ranges::any_of(parts, [&](std::string_view part) { return has(text, part); });
}

bool find_fields(std::string_view text, std::string_view pattern,
                 std::span<std::string_view> fields) {
  for (std::size_t index = 0; index <= fields.size(); ++index) {
    const std::string_view literal = pattern.substr(0, pattern.find("{}"));
    const std::size_t place = index > 0 && literal.empty() ? text.size() : text.find(literal);
    if (place == std::string_view::npos) return false;
    if (index > 0) fields[index - 1] = text.substr(0, place);
    text.remove_prefix(place + literal.size());
    pattern.remove_prefix(std::min(literal.size() + 2, pattern.size()));
  }
  return true;
}

}  // namespace ringside::importer
