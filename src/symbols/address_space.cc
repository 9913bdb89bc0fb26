#include "symbols/address_space.h"

#include <cxxabi.h>
#include <dwarf.h>
#include <elfutils/libdwfl.h>
#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>
#include <stdexcept>

namespace ringside {
namespace {

template <class Element>
using Allocated = std::unique_ptr<Element, decltype(&std::free)>;

// A process in a container sees other files than we do under the same names.
int find_elf(Dwfl_Module* module, void** root, const char* name, Dwarf_Addr base, char** file_name,
             Elf** elf) {
  const std::string inside = *static_cast<const std::string*>(*root) + name;
  const bool reachable = name[0] == '/' && access(inside.c_str(), R_OK) == 0;
  return dwfl_linux_proc_find_elf(module, root, reachable ? inside.c_str() : name, base, file_name,
                                  elf);
}

// Parameters make a name long without making it clearer.
std::string readable_name(const char* symbol) {
  std::string plain(symbol, std::strcspn(symbol, "@"));
  const Allocated<char> demangled(
      plain.starts_with("_Z") ? abi::__cxa_demangle(plain.c_str(), nullptr, nullptr, nullptr)
                              : nullptr,
      std::free);
  if (!demangled) return plain;
  std::string name = demangled.get();
  int depth = 0;
  for (std::size_t at = name.rfind(')'); at < name.size(); --at) {
    depth += static_cast<int>(name[at] == ')') - static_cast<int>(name[at] == '(');
    if (depth != 0) continue;
    name.resize(at);
    break;
  }
  constexpr std::string_view kAnonymous = "(anonymous namespace)::";
  for (std::size_t at = 0; (at = name.find(kAnonymous)) != std::string::npos;) {
    name.erase(at, kAnonymous.size());
  }
  return name;
}

std::string name_of_scope(Dwarf_Die* scope) {
  Dwarf_Attribute attribute;
  for (const unsigned key : {DW_AT_linkage_name, DW_AT_name}) {
    if (const char* name = dwarf_formstring(dwarf_attr_integrate(scope, key, &attribute))) {
      return readable_name(name);
    }
  }
  return "";
}

Dwarf_Word number_attribute(Dwarf_Die* scope, unsigned key) {
  Dwarf_Attribute attribute;
  Dwarf_Word value = 0;
  return dwarf_formudata(dwarf_attr(scope, key, &attribute), &value) == 0 ? value : 0;
}

// Clang, and so hipcc, writes no address index, without which libdw finds no unit.
Dwarf_Die* unit_containing(Dwfl_Module* module, Dwarf_Addr address, Dwarf_Addr& bias) {
  Dwarf_Die* unit = dwfl_module_addrdie(module, address, &bias);
  if (unit != nullptr && dwarf_haspc(unit, address - bias) > 0) return unit;
  for (unit = nullptr; (unit = dwfl_module_nextcu(module, unit, &bias)) != nullptr;) {
    if (dwarf_haspc(unit, address - bias) > 0) return unit;
  }
  return nullptr;
}

// Outermost first. libdw's own search does not look into namespaces.
bool find_inlined_scopes(Dwarf_Die* parent, Dwarf_Addr address, std::vector<Dwarf_Die>& scopes) {
  Dwarf_Die child;
  for (int more = dwarf_child(parent, &child); more == 0; more = dwarf_siblingof(&child, &child)) {
    const int tag = dwarf_tag(&child);
    if (tag == DW_TAG_namespace && find_inlined_scopes(&child, address, scopes)) return true;
    if (dwarf_haspc(&child, address) <= 0) continue;
    if (tag == DW_TAG_inlined_subroutine) scopes.push_back(child);
    find_inlined_scopes(&child, address, scopes);
    return true;
  }
  return false;
}

// `outer` has the function that was really called.
std::vector<SourceLocation> add_sources(Dwfl_Module* module, Dwarf_Addr address,
                                        const SourceLocation& outer) {
  Dwarf_Addr bias = 0;
  Dwarf_Die* unit = unit_containing(module, address, bias);
  Dwarf_Line* line = unit != nullptr ? dwarf_getsrc_die(unit, address - bias) : nullptr;
  Dwarf_Files* files = nullptr;
  if (line == nullptr || dwarf_getsrcfiles(unit, &files, nullptr) != 0) return {outer};

  SourceLocation current = outer;
  const auto set_file = [&](const char* file) { current.file = file != nullptr ? file : ""; };
  set_file(dwarf_linesrc(line, nullptr, nullptr));
  dwarf_lineno(line, &current.line);
  std::vector<Dwarf_Die> scopes;
  find_inlined_scopes(unit, address - bias, scopes);
  std::vector<SourceLocation> locations;
  for (auto scope = scopes.rbegin(); scope != scopes.rend(); ++scope) {
    current.function = name_of_scope(&*scope);
    locations.push_back(current);
    set_file(dwarf_filesrc(files, number_attribute(&*scope, DW_AT_call_file), nullptr, nullptr));
    current.line = static_cast<int>(number_attribute(&*scope, DW_AT_call_line));
  }
  current.function = outer.function;
  locations.push_back(current);
  return locations;
}

constexpr Dwfl_Callbacks kCallbacks = {find_elf, dwfl_standard_find_debuginfo, nullptr, nullptr};

}  // namespace

AddressSpace::AddressSpace(pid_t pid)
    : root_(fmt::format("/proc/{}/root", pid)), dwfl_(dwfl_begin(&kCallbacks), dwfl_end) {
  const int error = dwfl_ ? dwfl_linux_proc_report(dwfl(), pid) : -1;
  if (error != 0 || dwfl_report_end(dwfl(), nullptr, nullptr) != 0) {
    throw std::runtime_error(fmt::format("cannot read its memory map: {}",
                                         error > 0 ? std::strerror(error) : dwfl_errmsg(-1)));
  }
  const auto give_root = [](Dwfl_Module*, void** user_data, const char*, Dwarf_Addr,
                            void* root) -> int {
    *user_data = root;
    return DWARF_CB_OK;
  };
  dwfl_getmodules(dwfl(), give_root, &root_, 0);
}

const AddressSpace::Symbol* AddressSpace::find_symbol(std::uint64_t address) {
  Dwfl_Module* module = dwfl_addrmodule(dwfl(), address);
  if (module == nullptr) return nullptr;
  const auto [entry, is_new] = symbols_.try_emplace(module);
  std::vector<Symbol>& symbols = entry->second;
  if (is_new) {
    for (int index = 0, count = dwfl_module_getsymtab(module); index < count; ++index) {
      GElf_Sym symbol;
      GElf_Addr start = 0;
      const char* name =
          dwfl_module_getsym_info(module, index, &symbol, &start, nullptr, nullptr, nullptr);
      if (name != nullptr && GELF_ST_TYPE(symbol.st_info) == STT_FUNC && symbol.st_size > 0) {
        symbols.push_back({start, symbol.st_size, name});
      }
    }
    // Of aliases, the one with the fewest leading underscores comes last, and is found.
    std::sort(symbols.begin(), symbols.end(), [](const Symbol& left, const Symbol& right) {
      if (left.start != right.start) return left.start < right.start;
      return std::strspn(left.name, "_") > std::strspn(right.name, "_");
    });
  }
  const auto after =
      std::partition_point(symbols.begin(), symbols.end(),
                           [&](const Symbol& symbol) { return symbol.start <= address; });
  if (after == symbols.begin()) return nullptr;
  const Symbol& symbol = *(after - 1);
  return address - symbol.start < symbol.size ? &symbol : nullptr;
}

std::uint64_t AddressSpace::function_start(std::uint64_t address) {
  const Symbol* symbol = find_symbol(address);
  return symbol != nullptr ? symbol->start : 0;
}

const std::vector<SourceLocation>& AddressSpace::describe(std::uint64_t address) {
  const auto [entry, is_new] = described_.try_emplace(address);
  if (!is_new) return entry->second;
  SourceLocation location;
  location.offset = address;
  Dwfl_Module* module = dwfl_addrmodule(dwfl(), address);
  if (module == nullptr) return entry->second = {location};
  Dwarf_Addr start = 0;
  location.module =
      dwfl_module_info(module, nullptr, &start, nullptr, nullptr, nullptr, nullptr, nullptr);
  location.offset = address - start;
  if (const Symbol* symbol = find_symbol(address)) location.function = readable_name(symbol->name);
  return entry->second = add_sources(module, address, location);
}

}  // namespace ringside
