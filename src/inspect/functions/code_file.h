#pragma once

#include <span>

#include "inspect/symbols/module.h"

struct Elf;

namespace ringside {

// The contents of a program or library, by link-time address.
class CodeFile {
 public:
  using Bytes = std::span<const std::uint8_t>;
  struct Section {
    std::uint64_t address = 0;
    Bytes bytes;
    bool is_code = false;
    bool holds_stubs = false;
  };

  // Throws std::runtime_error unless it is an ELF file for x86-64.
  explicit CodeFile(const std::shared_ptr<const ModuleFile>& file);

  Module& module() { return module_; }
  const std::vector<Section>& sections() const { return sections_; }
  // Null if there is none.
  const Section* section_at(std::uint64_t address) const;
  // Up to the end of its section.
  Bytes bytes_from(std::uint64_t address) const;
  // The symbol whose address the loader stores there, or null.
  const char* import_at(std::uint64_t address) const;

 private:
  Module module_;
  std::unique_ptr<Elf, int (*)(Elf*)> elf_;
  std::vector<Section> sections_;
  std::unordered_map<std::uint64_t, const char*> imports_;
};

}  // namespace ringside
