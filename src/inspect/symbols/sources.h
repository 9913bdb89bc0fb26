#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

struct Dwfl_Module;

namespace ringside {

struct SourceLocation {
  // Each may be empty.
  std::string function;
  std::string file;
  int line = 0;
  std::string module;
  std::uint64_t offset = 0;
};

// Code whose locations are the same throughout, innermost first.
struct SourceRange {
  std::uint64_t begin = 0;
  std::uint64_t end = 0;
  std::vector<SourceLocation> locations;
};

// Demangled, and without parameters.
std::string readable_name(const char* symbol);

// Innermost first. There are several locations if functions were inlined into `outer`.
std::vector<SourceLocation> add_sources(Dwfl_Module* module, std::uint64_t address,
                                        const SourceLocation& outer);

// The same for all of a function, in order.
std::vector<SourceRange> list_sources(Dwfl_Module* module, std::uint64_t begin, std::uint64_t end,
                                      const SourceLocation& outer);

// The source file of the first line at each of the sorted addresses, or null. It reads all line
// tables once, which is far quicker than add_sources for each function of a large library.
std::vector<const char*> list_source_files(Dwfl_Module* module,
                                           std::span<const std::uint64_t> addresses);

}  // namespace ringside
