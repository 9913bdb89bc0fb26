#include "agent/causal/places.h"

#include <fmt/format.h>

#include <algorithm>

#include "base/types/frames.h"

namespace ringside {
namespace {

bool any_matches(const std::vector<Regex>& patterns, const std::string& text) {
  return std::ranges::any_of(patterns, [&](const Regex& each) { return each.is_found_in(text); });
}

}  // namespace

bool CausalPlaces::is_in_scope(const SourceLocation& location) const {
  const auto has_source = [&](const CodePatterns& patterns) {
    return any_matches(patterns.sources, location.file) ||
           any_matches(patterns.sources, fmt::format("{}:{}", location.file, location.line));
  };
  if ((is_by_line_ ? location.line == 0 : location.function.empty()) || has_source(without_) ||
      any_matches(without_.functions, location.function)) {
    return false;
  }
  if (!only_.functions.empty() && !any_matches(only_.functions, location.function)) return false;
  if (!only_.sources.empty()) return has_source(only_);
  return !only_.functions.empty() || !is_system_header(location.file);
}

std::uint32_t CausalPlaces::place_of(const SourceLocation& location) {
  const auto [judged, is_new] =
      judged_.try_emplace({location.function, location.file, location.line});
  if (!is_new || !is_in_scope(location)) return judged->second;
  const int line = is_by_line_ ? location.line : 0;
  std::uint32_t& id = ids_[{is_by_line_ ? location.file : location.function, line}];
  if (id == 0) {
    id = static_cast<std::uint32_t>(places_.size() + 1);
    places_.push_back({id, location.function, location.file, line});
  }
  return judged->second = id;
}

const std::vector<CausalPlaces::Stretch>& CausalPlaces::divide(const CodeAddress& code,
                                                               bool is_program) {
  const Module::Symbol* symbol = code.symbol();
  const auto [entry, is_new] = functions_.try_emplace(symbol);
  std::vector<Stretch>& stretches = entry->second;
  if (!is_new || symbol == nullptr) return stretches;
  const std::string& path = code.module->file()->path;
  if (!(only_.modules.empty() ? is_program : any_matches(only_.modules, path)) ||
      any_matches(without_.modules, path)) {
    return stretches;
  }
  for (const SourceRange& range : code.module->describe(*symbol)) {
    std::uint32_t place = 0;
    for (const SourceLocation& location : range.locations) {
      if (place == 0) place = place_of(location);
    }
    if (stretches.empty() || stretches.back().place != place) {
      stretches.push_back({range.begin, range.end, place});
    }
    stretches.back().end = range.end;
  }
  return stretches;
}

}  // namespace ringside
