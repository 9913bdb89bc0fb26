#pragma once

#include <map>
#include <tuple>

#include "base/types/causal.h"
#include "inspect/symbols/address_space.h"
#include "launch/causal_settings.h"

namespace ringside {

// Divides code into the functions or lines that experiments can be made on. Code belongs to the
// innermost of its inlined functions that is in the scope.
class CausalPlaces {
 public:
  // By link-time address. `place` is 0 outside the scope.
  struct Stretch {
    std::uint64_t begin = 0;
    std::uint64_t end = 0;
    std::uint32_t place = 0;
  };

  explicit CausalPlaces(const CausalSettings& settings)
      : is_by_line_(settings.is_by_line), only_(settings.only), without_(settings.without) {}

  // All of the function that has this address, in order. Empty if its module is outside the scope.
  const std::vector<Stretch>& divide(const CodeAddress& code, bool is_program);
  CausalPlace& operator[](std::uint32_t id) { return places_[id - 1]; }

 private:
  bool is_in_scope(const SourceLocation& location) const;
  std::uint32_t place_of(const SourceLocation& location);

  bool is_by_line_;
  CodePatterns only_;
  CodePatterns without_;
  std::map<const Module::Symbol*, std::vector<Stretch>> functions_;
  // By function, file and line.
  std::map<std::tuple<std::string, std::string, int>, std::uint32_t> judged_;
  // By function, or else by file and line.
  std::map<std::pair<std::string, int>, std::uint32_t> ids_;
  std::vector<CausalPlace> places_;
};

}  // namespace ringside
