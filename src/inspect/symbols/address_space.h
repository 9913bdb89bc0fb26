#pragma once

#include <sys/types.h>

#include <functional>
#include <map>

#include "inspect/symbols/module.h"

namespace ringside {

// Modules, shared by all processes that map the same file.
class ModuleCache {
 public:
  Module& open(pid_t pid, const std::string& path, const std::string& inode);

 private:
  std::map<std::pair<std::string, std::string>, Module> modules_;
};

struct CodeAddress {
  // Null for code that was made at run time; the address is then the process's.
  Module* module = nullptr;
  std::uint64_t address = 0;

  const Module::Symbol* symbol() const {
    return module != nullptr ? module->find_symbol(address) : nullptr;
  }
};

// The code that a process had mapped at one moment.
class AddressSpace {
 public:
  // `map` is the text of /proc/PID/maps. The process need not live any more.
  AddressSpace(pid_t pid, std::string_view map, ModuleCache& modules);

  // Nothing unless the address is in executable code.
  std::optional<CodeAddress> find(std::uint64_t address);
  // The reverse, for code in a module that find() has returned.
  std::optional<std::uint64_t> address_in_process(const CodeAddress& code) const;
  // Of the symbol or section in the first file that has it, of those that are wanted; or 0.
  std::uint64_t address_of(std::string_view name,
                           const std::function<bool(const std::string&)>& is_wanted);

 private:
  struct Mapping {
    std::uint64_t begin = 0;
    std::uint64_t end = 0;
    std::uint64_t file_offset = 0;
    std::string inode;
    std::string path;
    Module* module = nullptr;
  };

  pid_t pid_;
  ModuleCache* modules_;
  std::vector<Mapping> mappings_;
};

}  // namespace ringside
