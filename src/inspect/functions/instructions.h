// What the planner needs to know of machine code. x86.cc has all that depends on the processor.
#pragma once

#include <variant>

#include "base/types/patch.h"
#include "inspect/functions/code_file.h"

namespace ringside {

struct FunctionBody {
  std::uint32_t instructions = 0;
  bool is_decoded = true;
  bool has_loop = false;
  // Where it calls, and where it jumps outside itself: code, or a place that holds an address.
  std::vector<std::uint64_t> calls;
  std::vector<std::uint64_t> jumps;
  // Places within it that its jump tables name, or whose address it takes.
  std::vector<std::uint64_t> labels;
  // The first instruction to use each word of the stack, and that word's address, given the
  // pointers below.
  std::vector<std::pair<std::uint64_t, std::uint64_t>> stack_uses;

  static constexpr std::uint64_t kStackPointer = std::uint64_t{1} << 40;
  static constexpr std::uint64_t kFramePointer = std::uint64_t{1} << 44;
};

FunctionBody read_body(const CodeFile& file, const Module::Symbol& function);

// Sorted: where the file's jumps and calls lead, and where its functions begin.
std::vector<std::uint64_t> find_entry_points(CodeFile& file);

// The symbol that a call or jump leads to, through a linkage stub or table too; or null.
const char* name_of_target(CodeFile& file, std::uint64_t target);

// Or else why its first instructions cannot move, as the end of a sentence.
std::variant<Patch, const char*> make_patch(const CodeFile& file, const Module::Symbol& function);

}  // namespace ringside
