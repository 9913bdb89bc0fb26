// Puts hooks in front of a library's functions by changing their addresses in this process's copy
// of its symbol table. The program finds the same names as before, however it looks for them.
#pragma once

#include <string_view>

#include "probe/hooks/module.h"

namespace ringside::probe {

// Affects later lookups. `real` is set to the library's own function first. Returns false, having
// changed nothing, if the library lacks the function or the system forbids the change.
bool redirect_symbol(const Module& library, const char* name, void*& real, void* hook);

bool is_redirected(const Module& library, const char* name);

// Fixes the references that the loader has bound already. No other thread may be loading a library.
void rebind_references(const Module& library);

// Makes only this module's own calls of a function go to `hook`.
void redirect_references(const Module& module, std::string_view name, void* hook);

}  // namespace ringside::probe
