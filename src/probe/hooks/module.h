// The program or one of its libraries, as the loader has mapped it. Lookups read its symbol table
// directly, because dlopen and dlsym would run the constructors of a library that is being loaded.
#pragma once

#include <link.h>

#include <cstdint>
#include <cstring>
#include <span>

namespace ringside::probe {

struct CodeRange {
  std::uintptr_t begin = 0;
  std::uintptr_t size = 0;

  bool has(const void* address) const {
    return reinterpret_cast<std::uintptr_t>(address) - begin < size;
  }
};

class Module {
 public:
  using Symbol = ElfW(Sym);
  using Relocation = ElfW(Rela);
  using Segment = ElfW(Phdr);

  Module() = default;
  explicit Module(const dl_phdr_info& loaded)
      : base_(loaded.dlpi_addr),
        path_(loaded.dlpi_name),
        segments_(loaded.dlpi_phdr, loaded.dlpi_phnum) {
    for (const Segment& segment : segments_) {
      if (segment.p_type != PT_DYNAMIC) continue;
      dynamic_ = reinterpret_cast<const ElfW(Dyn)*>(base_ + segment.p_vaddr);
    }
    symbols_ = table<Symbol>(DT_SYMTAB);
    names_ = table<char>(DT_STRTAB);
    versions_ = table<ElfW(Half)>(DT_VERSYM);
    gnu_hash_ = table<std::uint32_t>(DT_GNU_HASH);
  }

  // Visits modules in the order of loading. The loader's list is locked meanwhile.
  template <class Visit>
  static void for_each(Visit visit) {
    dl_iterate_phdr(
        [](dl_phdr_info* loaded, std::size_t /*size*/, void* data) {
          (*static_cast<Visit*>(data))(Module(*loaded));
          return 0;
        },
        &visit);
  }

  // Returns a module without symbols if none contains the address.
  static Module containing(const void* address) {
    Module found;
    for_each([&](const Module& module) {
      if (module.contains(address)) found = module;
    });
    return found;
  }

  std::uintptr_t base() const { return base_; }
  const char* path() const { return path_; }
  std::span<const Segment> segments() const { return segments_; }

  const Segment* segment_at(const void* address) const {
    const std::uintptr_t offset = reinterpret_cast<std::uintptr_t>(address) - base_;
    for (const Segment& segment : segments_) {
      if (segment.p_type == PT_LOAD && offset - segment.p_vaddr < segment.p_memsz) return &segment;
    }
    return nullptr;
  }
  bool contains(const void* address) const { return segment_at(address) != nullptr; }
  // Its first executable segment, which is quicker to test than contains().
  CodeRange code() const {
    for (const Segment& segment : segments_) {
      if (segment.p_type == PT_LOAD && (segment.p_flags & PF_X) != 0) {
        return {base_ + segment.p_vaddr, segment.p_memsz};
      }
    }
    return {};
  }

  // The module's own definition, in the default version; or null.
  Symbol* symbol(const char* name) const {
    if (symbols_ == nullptr || names_ == nullptr) return nullptr;
    return gnu_hash_ != nullptr ? find_by_gnu_hash(name) : find_by_scanning(name);
  }
  bool defines(const char* name) const { return symbol(name) != nullptr; }
  void* address_of(const Symbol& symbol) const {
    return reinterpret_cast<void*>(base_ + symbol.st_value);
  }
  template <class Function>
  Function* find(const char* name) const {
    const Symbol* found = symbol(name);
    return reinterpret_cast<Function*>(found != nullptr ? address_of(*found) : nullptr);
  }

  // Calls `visit(name, place)` for each place where the loader stores the address of a symbol.
  template <class Visit>
  void for_each_reference(Visit visit) const {
    const auto visit_table = [&](int tag, int size_tag, std::size_t first) {
      const Relocation* relocations = table<Relocation>(tag);
      const std::size_t count = relocations != nullptr ? entry(size_tag) / sizeof(Relocation) : 0;
      for (std::size_t index = first; index < count; ++index) {
        const Relocation& each = relocations[index];
        if (const std::size_t symbol = ELF64_R_SYM(each.r_info); symbol != 0) {
          visit(names_ + symbols_[symbol].st_name, reinterpret_cast<void**>(base_ + each.r_offset));
        }
      }
    };
    // Skips the relative relocations, which come first; a large library has millions.
    visit_table(DT_RELA, DT_RELASZ, entry(DT_RELACOUNT));
    visit_table(DT_JMPREL, DT_PLTRELSZ, 0);
  }

 private:
  std::uintptr_t entry(int tag) const {
    for (const ElfW(Dyn)* each = dynamic_; each != nullptr && each->d_tag != DT_NULL; ++each) {
      if (each->d_tag == tag) return each->d_un.d_val;
    }
    return 0;
  }

  // glibc turns most of these offsets into addresses, and other loaders do not.
  template <class Entry>
  Entry* table(int tag) const {
    const std::uintptr_t value = entry(tag);
    const bool is_address = value == 0 || contains(reinterpret_cast<void*>(value));
    return reinterpret_cast<Entry*>(is_address ? value : base_ + value);
  }

  bool is_definition_of(const char* name, std::uint32_t index) const {
    constexpr ElfW(Half) kNotDefaultVersion = 0x8000;
    const Symbol& symbol = symbols_[index];
    return symbol.st_shndx != SHN_UNDEF &&
           (versions_ == nullptr || (versions_[index] & kNotDefaultVersion) == 0) &&
           std::strcmp(names_ + symbol.st_name, name) == 0;
  }

  // The table is a header, a Bloom filter, the buckets and the chains. A chain's last hash is odd.
  Symbol* find_by_gnu_hash(const char* name) const {
    std::uint32_t hash = 5381;
    for (const char* letter = name; *letter != '\0'; ++letter) {
      hash = hash * 33 + static_cast<unsigned char>(*letter);
    }
    const std::uint32_t bucket_count = gnu_hash_[0];
    const std::uint32_t first_hashed = gnu_hash_[1];
    const std::uint32_t* buckets = gnu_hash_ + 4 + 2 * std::size_t{gnu_hash_[2]};
    std::uint32_t index = bucket_count != 0 ? buckets[hash % bucket_count] : 0;
    for (bool is_last = index == 0; !is_last; ++index) {
      const std::uint32_t chained = buckets[bucket_count + index - first_hashed];
      if ((chained | 1) == (hash | 1) && is_definition_of(name, index)) return &symbols_[index];
      is_last = (chained & 1) != 0;
    }
    return nullptr;
  }

  // Few libraries have only the older table, whose header counts the symbols.
  Symbol* find_by_scanning(const char* name) const {
    const std::uint32_t* header = table<std::uint32_t>(DT_HASH);
    for (std::uint32_t index = 0; header != nullptr && index < header[1]; ++index) {
      if (is_definition_of(name, index)) return &symbols_[index];
    }
    return nullptr;
  }

  std::uintptr_t base_ = 0;
  const char* path_ = "";
  std::span<const Segment> segments_;
  const ElfW(Dyn) * dynamic_ = nullptr;
  Symbol* symbols_ = nullptr;
  const char* names_ = nullptr;
  const ElfW(Half) * versions_ = nullptr;
  const std::uint32_t* gnu_hash_ = nullptr;
};

}  // namespace ringside::probe
