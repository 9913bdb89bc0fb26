// Puts hooks in front of a library's functions by changing their addresses in this process's copy
// of its symbol table. The program finds the same names as before, however it looks for them.
#pragma once

#include "probe/hooks/module.h"

namespace ringside::probe {

// For lookups from now on. `real` gets the library's own function first. Returns false, having
// changed nothing, if the library lacks the function or the system forbids the change.
bool redirect_symbol(const Module& library, const char* name, void*& real, void* hook);

// Whether that has been done to the function.
bool is_redirected(const Module& library, const char* name);

// For the lookups that the loader has made already. No other thread may be loading a library.
void rebind_references(const Module& library);

}  // namespace ringside::probe
