#include "probe/cupti/precedence.h"

#include <dlfcn.h>
#include <link.h>
#include <sys/mman.h>
#include <unistd.h>

#include <span>
#include <string_view>

#include "format/shared_memory.h"
#include "probe/cupti/library.h"
#include "probe/cupti/session.h"

// None has more than four parameters, and all are passed in integer registers.
#define RINGSIDE_FIRST_CALLS(EACH)             \
  EACH(cuptiActivityEnable)                    \
  EACH(cuptiActivityEnableAndDump)             \
  EACH(cuptiActivityEnableContext)             \
  EACH(cuptiActivityRegisterCallbacks)         \
  EACH(cuptiActivityRegisterTimestampCallback) \
  EACH(cuptiActivitySetAttribute)              \
  EACH(cuptiFinalize)                          \
  EACH(cuptiProfilerInitialize)                \
  EACH(cuptiSetThreadIdType)                   \
  EACH(cuptiSubscribe)                         \
  EACH(cuptiSubscribe_v2)

namespace ringside::cupti {
namespace {

using Argument = std::uintptr_t;
using AnyFunction = Result(Argument, Argument, Argument, Argument);

struct Wrapped {
  const char* name;
  // Set once the library's symbol is made to name `stand_in`.
  AnyFunction* original;
};

// A library's scope has only what it is linked to, and so gives its own copy of CUPTI.
void* find_hidden_function(const char* name, const void* caller) {
  if (void* next = dlsym(RTLD_NEXT, name)) return next;
  Dl_info place{};
  link_map* module = nullptr;
  const bool is_in_library =
      dladdr1(caller, &place, reinterpret_cast<void**>(&module), RTLD_DL_LINKMAP) != 0 &&
      module->l_name[0] != '\0';
  for (void* scope : {is_in_library ? dlopen(module->l_name, RTLD_LAZY | RTLD_NOLOAD) : nullptr,
                      find_loaded_library()}) {
    if (void* found = scope != nullptr ? dlsym(scope, name) : nullptr) return found;
  }
  return nullptr;
}

// What dlsym gives.
template <Wrapped& Function>
Result stand_in(Argument first, Argument second, Argument third, Argument fourth) {
  leave_cupti_to_job();
  return shared::load(Function.original)(first, second, third, fourth);
}

// As the loader set it, or -1.
int protection_at(const void* address) {
  std::pair search(reinterpret_cast<std::uintptr_t>(address), -1);
  dl_iterate_phdr(
      [](dl_phdr_info* module, std::size_t /*size*/, void* data) {
        auto& [wanted, found] = *static_cast<decltype(search)*>(data);
        for (const ElfW(Phdr) & part : std::span(module->dlpi_phdr, module->dlpi_phnum)) {
          if (part.p_type != PT_LOAD || wanted - module->dlpi_addr - part.p_vaddr >= part.p_memsz) {
            continue;
          }
          found = PROT_READ | ((part.p_flags & PF_W) != 0 ? PROT_WRITE : 0) |
                  ((part.p_flags & PF_X) != 0 ? PROT_EXEC : 0);
        }
        return 0;
      },
      &search);
  return search.second;
}

// Changes the function's address in our private mapping of the library's symbol table.
bool redirect(void* library, Wrapped& function, AnyFunction* replacement) {
  void* original = dlsym(library, function.name);
  if (original == nullptr) return true;
  Dl_info place{};
  ElfW(Sym)* symbol = nullptr;
  if (dladdr1(original, &place, reinterpret_cast<void**>(&symbol), RTLD_DL_SYMENT) == 0 ||
      symbol == nullptr || std::string_view(place.dli_sname) != function.name) {
    return false;
  }
  const int protection = protection_at(symbol);
  const auto page_size = static_cast<std::uintptr_t>(getpagesize());
  void* page = reinterpret_cast<void*>(reinterpret_cast<std::uintptr_t>(&symbol->st_value) /
                                       page_size * page_size);
  if (protection < 0 || mprotect(page, page_size, protection | PROT_WRITE) != 0) return false;
  shared::store(function.original, reinterpret_cast<AnyFunction*>(original));
  shared::store(symbol->st_value, symbol->st_value + reinterpret_cast<std::uintptr_t>(replacement) -
                                      reinterpret_cast<std::uintptr_t>(original));
  mprotect(page, page_size, protection);
  return true;
}

// NOLINTBEGIN(readability-identifier-naming, bugprone-macro-parentheses): the names are CUPTI's.
#define RINGSIDE_DESCRIBE(name) Wrapped wrapped_##name = {#name, nullptr};
RINGSIDE_FIRST_CALLS(RINGSIDE_DESCRIBE)

}  // namespace

bool watch_lookups(void* library) {
#define RINGSIDE_REDIRECT(name) \
  if (!redirect(library, wrapped_##name, stand_in<wrapped_##name>)) return false;
  RINGSIDE_FIRST_CALLS(RINGSIDE_REDIRECT)
  return true;
}

#define RINGSIDE_EXPORT(name)                                                              \
  extern "C" [[gnu::visibility("default")]] Result name(Argument first, Argument second,   \
                                                        Argument third, Argument fourth) { \
    leave_cupti_to_job();                                                                  \
    void* hidden = find_hidden_function(#name, __builtin_return_address(0));               \
    if (hidden == nullptr) return kNotInitialized;                                         \
    return reinterpret_cast<AnyFunction*>(hidden)(first, second, third, fourth);           \
  }
RINGSIDE_FIRST_CALLS(RINGSIDE_EXPORT)
// NOLINTEND(readability-identifier-naming, bugprone-macro-parentheses)

}  // namespace ringside::cupti
