#pragma once

#include "abi/causal.h"
#include "agent/causal/places.h"
#include "inspect/symbols/unwinder.h"

namespace ringside {

// Finds the places of one program's samples, and tells the program enough to do that by itself.
class CodeTableWriter {
 public:
  CodeTableWriter(CausalPlaces& places, causal::CodeTable& table, pid_t pid);

  // 0 if it has none.
  std::uint32_t place_of(const NativeStack& stack, const AddressSpace& space);
  // Other code may come to the addresses of a library that has been unloaded.
  void forget_all();

 private:
  // Null if the code cannot be described.
  const causal::CodeRange* learn(const CodeAddress& code, std::uint64_t address);
  const causal::CodeRange* find(std::uint64_t address) const;
  // Leaves out any part that is there already.
  void add(causal::CodeRange range);

  CausalPlaces& places_;
  causal::CodeTable& table_;
  std::string program_;
  // The job could write over the table, so it is only a copy of this.
  std::vector<causal::CodeRange> ranges_;
  std::size_t unchanged_ = 0;
};

}  // namespace ringside
