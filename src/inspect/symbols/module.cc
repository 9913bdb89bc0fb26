#include "inspect/symbols/module.h"

#include <elfutils/libdwfl.h>
#include <fcntl.h>
#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cstring>

#include "base/environment.h"

namespace ringside {
namespace {

// libdw looks in each of these directories by build id, and by the name in a debug link.
const Dwfl_Callbacks* search_for_debug_files() {
  static std::string directories =
      fmt::format(":.debug:/usr/lib/debug:{}", variable(kDebugPathVariable));
  static char* list = directories.data();
  static const Dwfl_Callbacks callbacks = {dwfl_build_id_find_elf, dwfl_standard_find_debuginfo,
                                           nullptr, &list};
  return &callbacks;
}

}  // namespace

Module::Module(std::shared_ptr<const ModuleFile> file)
    : file_(std::move(file)), dwfl_(dwfl_begin(search_for_debug_files()), dwfl_end) {
  const int descriptor = dwfl_ ? fcntl(file_->descriptor.get(), F_DUPFD_CLOEXEC, 0) : -1;
  if (descriptor < 0) return;
  module_ =
      dwfl_report_elf(dwfl_.get(), file_->path.c_str(), file_->path.c_str(), descriptor, 0, true);
  dwfl_report_end(dwfl_.get(), nullptr, nullptr);
  if (module_ == nullptr) {
    close(descriptor);
    return;
  }
  GElf_Addr bias = 0;
  Elf* elf = dwfl_module_getelf(module_, &bias);
  GElf_Phdr header;
  for (int index = 0; gelf_getphdr(elf, index, &header) != nullptr; ++index) {
    if (header.p_type == PT_LOAD) {
      segments_.push_back({header.p_offset, header.p_filesz, header.p_vaddr + bias});
    }
  }
}

std::string Module::build_id() const {
  const unsigned char* bytes = nullptr;
  GElf_Addr place = 0;
  const int size = std::max(dwfl_module_build_id(module_, &bytes, &place), 0);
  return fmt::format("{:02x}", fmt::join(bytes, bytes + size, ""));
}

std::uint64_t Module::address_at(std::uint64_t file_offset) const {
  for (const Segment& segment : segments_) {
    if (file_offset - segment.file_offset < segment.size) {
      return segment.address + file_offset - segment.file_offset;
    }
  }
  return file_offset;
}

void Module::load_symbols() {
  std::vector<Symbol>& symbols = symbols_.emplace();
  for (int index = 0, count = dwfl_module_getsymtab(module_); index < count; ++index) {
    GElf_Sym symbol;
    GElf_Addr start = 0;
    const char* name =
        dwfl_module_getsym_info(module_, index, &symbol, &start, nullptr, nullptr, nullptr);
    if (name != nullptr && GELF_ST_TYPE(symbol.st_info) == STT_FUNC && symbol.st_size > 0) {
      symbols.push_back({start, symbol.st_size, name});
    }
  }
  // Of aliases, the one with the fewest leading underscores comes last, and is found. Of equals it
  // is the shorter, since MPI and NCCL give each function a second name with a p in front.
  const auto oddness = [](const Symbol& symbol) {
    return std::pair(std::strspn(symbol.name, "_"), std::strlen(symbol.name));
  };
  std::sort(symbols.begin(), symbols.end(), [&](const Symbol& left, const Symbol& right) {
    if (left.start != right.start) return left.start < right.start;
    return oddness(left) > oddness(right);
  });
}

const std::vector<Module::Symbol>& Module::functions() {
  if (!symbols_) load_symbols();
  return *symbols_;
}

const Module::Symbol* Module::find_symbol(std::uint64_t address) {
  if (!symbols_) load_symbols();
  const auto after = std::ranges::upper_bound(*symbols_, address, {}, &Symbol::start);
  if (after == symbols_->begin()) return nullptr;
  const Symbol& symbol = *(after - 1);
  return address - symbol.start < symbol.size ? &symbol : nullptr;
}

std::uint64_t Module::address_of(std::string_view name) const {
  for (int index = 0, count = dwfl_module_getsymtab(module_); index < count; ++index) {
    GElf_Sym symbol;
    GElf_Addr start = 0;
    const char* own =
        dwfl_module_getsym_info(module_, index, &symbol, &start, nullptr, nullptr, nullptr);
    if (own != nullptr && own == name && symbol.st_shndx != SHN_UNDEF) return start;
  }
  GElf_Addr bias = 0;
  Elf* elf = dwfl_module_getelf(module_, &bias);
  std::size_t names = 0;
  if (elf_getshdrstrndx(elf, &names) != 0) return 0;
  GElf_Shdr header;
  for (int index = 1; gelf_getshdr(elf_getscn(elf, index), &header) != nullptr; ++index) {
    const char* own = elf_strptr(elf, names, header.sh_name);
    if (own != nullptr && own == name) return header.sh_addr + bias;
  }
  return 0;
}

const UnwindRule* Module::find_rule(std::uint64_t address) {
  const auto [entry, is_new] = rules_.try_emplace(address);
  std::optional<UnwindRule>& rule = entry->second;
  for (const auto find_tables : {dwfl_module_eh_cfi, dwfl_module_dwarf_cfi}) {
    if (!is_new || rule) break;
    Dwarf_Addr bias = 0;
    Dwarf_CFI* tables = find_tables(module_, &bias);
    rule = UnwindRule::find(tables, address - bias);
  }
  return rule ? &*rule : nullptr;
}

std::vector<SourceLocation> Module::describe(std::uint64_t address) {
  SourceLocation location;
  location.module = file_->path;
  location.offset =
      address - (segments_.empty() ? 0 : segments_[0].address - segments_[0].file_offset);
  if (module_ == nullptr) return {location};
  if (const Symbol* symbol = find_symbol(address)) location.function = readable_name(symbol->name);
  return add_sources(module_, address, location);
}

std::vector<SourceRange> Module::describe(const Symbol& function) {
  return list_sources(module_, function.start, function.start + function.size,
                      {readable_name(function.name), "", 0, file_->path, 0});
}

std::vector<const char*> Module::source_files() {
  std::vector<std::uint64_t> starts;
  for (const Symbol& function : functions()) starts.push_back(function.start);
  return module_ != nullptr ? list_source_files(module_, starts)
                            : std::vector<const char*>(starts.size());
}

}  // namespace ringside
