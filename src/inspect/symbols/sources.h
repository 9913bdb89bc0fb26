#pragma once

#include <cstdint>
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

// Demangled, and without parameters.
std::string readable_name(const char* symbol);
std::string readable_kernel_name(const std::string& symbol);

// Innermost first. There are several locations if functions were inlined into `outer`.
std::vector<SourceLocation> add_sources(Dwfl_Module* module, std::uint64_t address,
                                        const SourceLocation& outer);

}  // namespace ringside
