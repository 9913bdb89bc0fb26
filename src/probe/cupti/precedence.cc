#include "probe/cupti/precedence.h"

#include <dlfcn.h>
#include <link.h>

#include "abi/shared_memory.h"
#include "probe/cupti/library.h"
#include "probe/cupti/session.h"
#include "probe/hooks/redirect.h"

// The functions that a client calls first. Each has at most four parameters, in integer registers.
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
  void* original;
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

// The wrapper that dlsym returns in place of the function.
template <Wrapped& Function>
Result stand_in(Argument first, Argument second, Argument third, Argument fourth) {
  leave_cupti_to_job();
  return reinterpret_cast<AnyFunction*>(shared::load(Function.original))(first, second, third,
                                                                         fourth);
}

bool redirect(void* library, Wrapped& function, AnyFunction* replacement) {
  void* original = dlsym(library, function.name);
  return original == nullptr ||
         probe::redirect_symbol(probe::Module::containing(original), function.name,
                                function.original, reinterpret_cast<void*>(replacement));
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
