#include "probe/hooks/redirect.h"

#include <sys/mman.h>
#include <unistd.h>

#include "abi/shared_memory.h"

namespace ringside::probe {
namespace {

std::uintptr_t page_of(std::uintptr_t address) {
  return address & ~static_cast<std::uintptr_t>(getpagesize() - 1);
}

// The page's protection as the loader left it.
int protection_at(const Module& module, const void* address) {
  const auto place = reinterpret_cast<std::uintptr_t>(address);
  for (const Module::Segment& segment : module.segments()) {
    const std::uintptr_t begin = module.base() + segment.p_vaddr;
    if (segment.p_type == PT_GNU_RELRO && place >= page_of(begin) &&
        place < page_of(begin + segment.p_memsz)) {
      return PROT_READ;
    }
  }
  const ElfW(Word) flags = module.segment_at(address)->p_flags;
  return PROT_READ | ((flags & PF_W) != 0 ? PROT_WRITE : 0) | ((flags & PF_X) != 0 ? PROT_EXEC : 0);
}

// The page stays executable if it was, since SELinux may refuse to make a changed one so again.
template <class Word>
bool overwrite(const Module& module, Word& word, Word value) {
  const int protection = protection_at(module, &word);
  void* page = reinterpret_cast<void*>(page_of(reinterpret_cast<std::uintptr_t>(&word)));
  if (mprotect(page, 1, protection | PROT_WRITE) != 0) return false;
  shared::store(word, value);
  mprotect(page, 1, protection);
  return true;
}

}  // namespace

bool redirect_symbol(const Module& library, const char* name, void*& real, void* hook) {
  Module::Symbol* symbol = library.symbol(name);
  if (symbol == nullptr || ELF64_ST_TYPE(symbol->st_info) != STT_FUNC) return false;
  if (library.address_of(*symbol) == hook) return true;
  shared::store(real, library.address_of(*symbol));
  return overwrite(library, symbol->st_value,
                   reinterpret_cast<std::uintptr_t>(hook) - library.base());
}

bool is_redirected(const Module& library, const char* name) {
  const void* address = library.find<void>(name);
  return address != nullptr && !library.contains(address);
}

void rebind_references(const Module& library) {
  Module::for_each([&](const Module& module) {
    module.for_each_reference([&](const char* name, void** place) {
      // A variable that the loader has copied need not be as large as a pointer.
      if (reinterpret_cast<std::uintptr_t>(place) % sizeof(void*) != 0) return;
      if (library.contains(*place) && is_redirected(library, name)) {
        overwrite(module, *place, library.find<void>(name));
      }
    });
  });
}

void redirect_references(const Module& module, std::string_view name, void* hook) {
  module.for_each_reference([&](const char* referred, void** place) {
    if (referred == name) overwrite(module, *place, hook);
  });
}

}  // namespace ringside::probe
