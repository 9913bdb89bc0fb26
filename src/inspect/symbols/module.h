#pragma once

#include <memory>
#include <unordered_map>

#include "base/descriptor.h"
#include "inspect/symbols/sources.h"
#include "inspect/symbols/unwind_rule.h"

struct Dwfl;

namespace ringside {

// A program or library, held open so that it can still be read once it is replaced or deleted.
struct ModuleFile {
  std::string path;
  // Not open if it cannot be read.
  Descriptor descriptor;
};

// The symbols and unwind tables of a program or library, by link-time address. A Module is for one
// thread at a time; another thread makes its own from the same file.
class Module {
 public:
  struct Symbol {
    std::uint64_t start = 0;
    std::uint64_t size = 0;
    const char* name = nullptr;
  };

  explicit Module(std::shared_ptr<const ModuleFile> file);

  const std::shared_ptr<const ModuleFile>& file() const { return file_; }
  // In hexadecimal; may be empty.
  std::string build_id() const;
  std::uint64_t address_at(std::uint64_t file_offset) const;

  // In the order of their addresses. Of aliases, the one with the best name is last.
  const std::vector<Symbol>& functions();

  // These return null if nothing covers the address.
  const Symbol* find_symbol(std::uint64_t address);
  const UnwindRule* find_rule(std::uint64_t address);

  // Of the symbol or section with this name; 0 if it has none.
  std::uint64_t address_of(std::string_view name) const;

  // Innermost first: more than one where functions were inlined.
  std::vector<SourceLocation> describe(std::uint64_t address);
  std::vector<SourceRange> describe(const Symbol& function);
  // The source file of each of functions(), or null.
  std::vector<const char*> source_files();

 private:
  struct Segment {
    std::uint64_t file_offset = 0;
    std::uint64_t size = 0;
    std::uint64_t address = 0;
  };

  void load_symbols();

  std::shared_ptr<const ModuleFile> file_;
  std::unique_ptr<Dwfl, void (*)(Dwfl*)> dwfl_;
  Dwfl_Module* module_ = nullptr;
  std::vector<Segment> segments_;
  // libdw searches a symbol table linearly, and PyTorch's have hundreds of thousands of entries.
  std::optional<std::vector<Symbol>> symbols_;
  std::unordered_map<std::uint64_t, std::optional<UnwindRule>> rules_;
};

}  // namespace ringside
