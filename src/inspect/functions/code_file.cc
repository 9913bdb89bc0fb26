#include "inspect/functions/code_file.h"

#include <gelf.h>

#include <stdexcept>

namespace ringside {
namespace {

Elf* open_elf(const ModuleFile& file) {
  elf_version(EV_CURRENT);
  return elf_begin(file.descriptor.get(), ELF_C_READ_MMAP, nullptr);
}

void add_imports(Elf* elf, Elf_Data* relocations, const GElf_Shdr& header,
                 std::unordered_map<std::uint64_t, const char*>& imports) {
  Elf_Scn* table = elf_getscn(elf, header.sh_link);
  Elf_Data* symbols = elf_getdata(table, nullptr);
  GElf_Shdr table_header;
  if (gelf_getshdr(table, &table_header) == nullptr) return;
  GElf_Rela relocation;
  for (int index = 0; gelf_getrela(relocations, index, &relocation) != nullptr; ++index) {
    const auto number = static_cast<int>(GELF_R_SYM(relocation.r_info));
    GElf_Sym symbol;
    if (number == 0 || gelf_getsym(symbols, number, &symbol) == nullptr) continue;
    imports[relocation.r_offset] = elf_strptr(elf, table_header.sh_link, symbol.st_name);
  }
}

}  // namespace

CodeFile::CodeFile(const std::shared_ptr<const ModuleFile>& file)
    : module_(file), elf_(open_elf(*file), elf_end) {
  GElf_Ehdr identity;
  std::size_t names = 0;
  if (gelf_getehdr(elf_.get(), &identity) == nullptr || identity.e_machine != EM_X86_64 ||
      identity.e_type == ET_REL || elf_getshdrstrndx(elf_.get(), &names) != 0) {
    throw std::runtime_error(file->path + " is not a program or library for x86-64");
  }
  for (Elf_Scn* section = nullptr; (section = elf_nextscn(elf_.get(), section)) != nullptr;) {
    GElf_Shdr header;
    if (gelf_getshdr(section, &header) == nullptr || (header.sh_flags & SHF_ALLOC) == 0) continue;
    Elf_Data* data = elf_getdata(section, nullptr);
    if (data == nullptr || data->d_buf == nullptr) continue;
    if (header.sh_type == SHT_RELA) add_imports(elf_.get(), data, header, imports_);
    const char* name = elf_strptr(elf_.get(), names, header.sh_name);
    sections_.push_back({header.sh_addr,
                         {static_cast<const std::uint8_t*>(data->d_buf), data->d_size},
                         (header.sh_flags & SHF_EXECINSTR) != 0,
                         name != nullptr && std::string_view(name).starts_with(".plt")});
  }
}

const CodeFile::Section* CodeFile::section_at(std::uint64_t address) const {
  for (const Section& section : sections_) {
    if (address - section.address < section.bytes.size()) return &section;
  }
  return nullptr;
}

CodeFile::Bytes CodeFile::bytes_from(std::uint64_t address) const {
  const Section* section = section_at(address);
  return section != nullptr ? section->bytes.subspan(address - section->address) : Bytes();
}

const char* CodeFile::import_at(std::uint64_t address) const {
  const auto found = imports_.find(address);
  return found != imports_.end() ? found->second : nullptr;
}

}  // namespace ringside
