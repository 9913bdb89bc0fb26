// Takes values out of a line, by a pattern in the manner of a format string.
#pragma once

#include <array>
#include <charconv>
#include <span>
#include <string_view>
#include <tuple>

namespace ringside::importer {

inline bool has(std::string_view text, std::string_view part) {
  return text.find(part) != std::string_view::npos;
}

bool has_any(std::string_view text, std::initializer_list<std::string_view> parts);

// The texts in place of the pattern's {}. The pattern may begin anywhere in the text.
bool find_fields(std::string_view text, std::string_view pattern,
                 std::span<std::string_view> fields);

inline bool convert_field(std::string_view field, std::string_view& value) {
  value = field;
  return true;
}

// A number may have spaces before it, and anything after it.
template <class Integer>
bool convert_field(std::string_view field, Integer& value) {
  field.remove_prefix(std::min(field.find_first_not_of(' '), field.size()));
  return std::from_chars(field.data(), field.data() + field.size(), value).ec == std::errc();
}

// Each {} reaches up to the pattern's next text, or to the end. Nothing is assigned unless all
// match.
template <class... Values>
bool scan(std::string_view text, std::string_view pattern, Values&... values) {
  std::array<std::string_view, sizeof...(Values)> fields;
  if (!find_fields(text, pattern, fields)) return false;
  std::tuple<Values...> found;
  auto convert_all = [field = fields.begin()](auto&... each) mutable {
    return (convert_field(*field++, each) && ...);
  };
  if (!std::apply(convert_all, found)) return false;
  std::tie(values...) = found;
  return true;
}

}  // namespace ringside::importer
