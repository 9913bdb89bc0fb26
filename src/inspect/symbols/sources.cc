#include "inspect/symbols/sources.h"

#include <cxxabi.h>
#include <dwarf.h>
#include <elfutils/libdwfl.h>

#include <algorithm>
#include <cstring>
#include <optional>

#include "inspect/symbols/allocated.h"

namespace ringside {
namespace {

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

std::optional<Dwarf_Die> find_function(Dwarf_Die* parent, Dwarf_Addr address) {
  Dwarf_Die child;
  for (int more = dwarf_child(parent, &child); more == 0; more = dwarf_siblingof(&child, &child)) {
    const int tag = dwarf_tag(&child);
    if (tag == DW_TAG_subprogram && dwarf_haspc(&child, address) > 0) return child;
    // GCC puts a lambda's code and an OpenMP region's within the function that has them.
    if (tag == DW_TAG_inlined_subroutine || dwarf_haschildren(&child) <= 0) continue;
    if (const std::optional<Dwarf_Die> found = find_function(&child, address)) return found;
  }
  return std::nullopt;
}

// `address` is the unit's own. Inlined functions are looked for in `scope_above`.
std::vector<SourceLocation> locations_at(Dwarf_Die* unit, Dwarf_Die* scope_above,
                                         Dwarf_Addr address, const SourceLocation& outer) {
  Dwarf_Line* line = unit != nullptr ? dwarf_getsrc_die(unit, address) : nullptr;
  Dwarf_Files* files = nullptr;
  if (line == nullptr || dwarf_getsrcfiles(unit, &files, nullptr) != 0) return {outer};

  SourceLocation current = outer;
  const auto set_file = [&](const char* file) { current.file = file != nullptr ? file : ""; };
  set_file(dwarf_linesrc(line, nullptr, nullptr));
  dwarf_lineno(line, &current.line);
  std::vector<Dwarf_Die> scopes;
  find_inlined_scopes(scope_above, address, scopes);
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

// The demangled name of a template begins with its return type, and a space outside brackets.
std::string without_return_type(const std::string& name) {
  std::size_t begin = 0;
  int depth = 0;
  for (std::size_t at = 0; name.ends_with('>') && at < name.size(); ++at) {
    const std::string_view rest = std::string_view(name).substr(at);
    if (depth == 0 && (rest.starts_with("operator") || rest.starts_with(" const::"))) break;
    depth += static_cast<int>(std::strchr("<({[", name[at]) != nullptr) -
             static_cast<int>(std::strchr(">)}]", name[at]) != nullptr);
    if (depth == 0 && name[at] == ' ') begin = at + 1;
  }
  return name.substr(begin);
}

}  // namespace

// Parameters and the return type make a name long without making it clearer.
std::string readable_name(const char* symbol) {
  std::string plain(symbol, std::strcspn(symbol, "@"));
  const Allocated<char> demangled(
      plain.starts_with("_Z") ? abi::__cxa_demangle(plain.c_str(), nullptr, nullptr, nullptr)
                              : nullptr,
      std::free);
  if (!demangled) {
    // GCC's names for a function's specialised copies and split parts.
    for (const char* suffix : {".constprop.", ".isra.", ".part.", ".lto_priv."}) {
      plain.resize(std::min(plain.find(suffix), plain.size()));
    }
    return plain.ends_with(".cold") ? plain.substr(0, plain.rfind('.')) : plain;
  }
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
  return without_return_type(name);
}

std::vector<SourceLocation> add_sources(Dwfl_Module* module, std::uint64_t address,
                                        const SourceLocation& outer) {
  Dwarf_Addr bias = 0;
  Dwarf_Die* unit = unit_containing(module, address, bias);
  return locations_at(unit, unit, address - bias, outer);
}

std::vector<SourceRange> list_sources(Dwfl_Module* module, std::uint64_t begin, std::uint64_t end,
                                      const SourceLocation& outer) {
  Dwarf_Addr bias = 0;
  Dwarf_Die* unit = unit_containing(module, begin, bias);
  Dwarf_Lines* lines = nullptr;
  std::size_t count = 0;
  if (unit == nullptr || dwarf_getsrclines(unit, &lines, &count) != 0) {
    return {{begin, end, {outer}}};
  }
  std::vector<SourceRange> ranges = {{begin, end, {}}};
  for (std::size_t index = 0; index < count; ++index) {
    Dwarf_Addr address = 0;
    dwarf_lineaddr(dwarf_onesrcline(lines, index), &address);
    address += bias;
    if (address <= ranges.back().begin || address >= end) continue;
    ranges.back().end = address;
    ranges.push_back({address, end, {}});
  }
  // Searching the whole unit for each range would take far longer.
  std::optional<Dwarf_Die> function = find_function(unit, begin - bias);
  for (SourceRange& range : ranges) {
    range.locations =
        locations_at(unit, function ? &*function : nullptr, range.begin - bias, outer);
  }
  return ranges;
}

std::vector<const char*> list_source_files(Dwfl_Module* module,
                                           std::span<const std::uint64_t> addresses) {
  std::vector<const char*> files(addresses.size());
  Dwarf_Addr bias = 0;
  for (Dwarf_Die* unit = nullptr; (unit = dwfl_module_nextcu(module, unit, &bias)) != nullptr;) {
    Dwarf_Lines* lines = nullptr;
    std::size_t count = 0;
    if (dwarf_getsrclines(unit, &lines, &count) != 0) continue;
    for (std::size_t index = 0; index < count; ++index) {
      Dwarf_Line* line = dwarf_onesrcline(lines, index);
      Dwarf_Addr address = 0;
      bool is_end = false;
      if (dwarf_lineaddr(line, &address) != 0 || dwarf_lineendsequence(line, &is_end) != 0 ||
          is_end) {
        continue;
      }
      for (const std::uint64_t& found : std::ranges::equal_range(addresses, address + bias)) {
        const char*& file = files[&found - addresses.data()];
        if (file == nullptr) file = dwarf_linesrc(line, nullptr, nullptr);
      }
    }
  }
  return files;
}

}  // namespace ringside
