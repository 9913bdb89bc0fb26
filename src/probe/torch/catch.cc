// The probe has its own C++ runtime, which cannot catch the job's exceptions. So these few lines
// are a library of their own, which uses the job's runtime, and of that only its oldest functions.
#include <exception>

// std::rethrow_exception, which takes its argument by address. Copying a std::exception_ptr for it
// would need the runtime of GCC 11.
[[noreturn]] void rethrow(const void* error) asm(
    "_ZSt17rethrow_exceptionNSt15__exception_ptr13exception_ptrE");

extern "C" {

void ringside_internal_watch(void (*body)(void*), void (*on_throw)(void*, const char*),
                             void* state) {
  try {
    body(state);
  } catch (const std::exception& error) {
    on_throw(state, error.what());
    throw;
  } catch (...) {
    on_throw(state, "");
    throw;
  }
}

// The text lasts as long as the exception.
const char* ringside_internal_describe(const void* error) {
  try {
    rethrow(error);
  } catch (const std::exception& thrown) {
    return thrown.what();
  } catch (...) {
    return "";
  }
}
}
