// The probe has its own C++ runtime, which cannot catch the job's exceptions. So these few lines
// are a library of their own, which uses the job's runtime, and of that only its oldest functions.
#include <exception>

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
const char* ringside_internal_describe(const std::exception_ptr& error) {
  try {
    std::rethrow_exception(error);
  } catch (const std::exception& thrown) {
    return thrown.what();
  } catch (...) {
    return "";
  }
}
}
