#pragma once

#include <sys/types.h>

#include <cstdint>
#include <memory>
#include <string>
#include <unordered_map>
#include <vector>

struct Dwfl;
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

// The program and libraries that a live process has mapped.
class AddressSpace {
 public:
  // Throws std::runtime_error.
  explicit AddressSpace(pid_t pid);

  // Innermost first: more than one where functions were inlined.
  const std::vector<SourceLocation>& describe(std::uint64_t address);

  // Where the function that holds `address` begins, or 0 if it has no symbol.
  std::uint64_t function_start(std::uint64_t address);

  Dwfl* dwfl() const { return dwfl_.get(); }

 private:
  struct Symbol {
    std::uint64_t start = 0;
    std::uint64_t size = 0;
    const char* name = nullptr;
  };

  const Symbol* find_symbol(std::uint64_t address);

  std::string root_;
  std::unique_ptr<Dwfl, void (*)(Dwfl*)> dwfl_;
  // libdw searches a symbol table linearly, and PyTorch's have hundreds of thousands of entries.
  std::unordered_map<Dwfl_Module*, std::vector<Symbol>> symbols_;
  std::unordered_map<std::uint64_t, std::vector<SourceLocation>> described_;
};

}  // namespace ringside
