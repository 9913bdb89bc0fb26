// What CPython calls as functions begin and end. _ringside_tracer.py loads this, and decides once
// for each code object what becomes of its calls. The decision is kept in the code object.
#include <dlfcn.h>

#include <cstdlib>
#include <cstring>

#include "base/types/python.h"
#include "probe/host_probe.h"
#include "probe/python/api.h"
#include "probe/traced_calls.h"

namespace ringside::python {

using ProfileFunction = int (*)(Object* self, Object* frame, int event, Object* argument);

// NOLINTBEGIN(readability-identifier-naming)
extern "C" {
[[gnu::weak, gnu::visibility("default")]] void PyEval_SetProfile(ProfileFunction, Object* self);
[[gnu::weak, gnu::visibility("default")]] Object* PyLong_FromLong(long number);
// From 3.9.
[[gnu::weak, gnu::visibility("default")]] Object* PyFrame_GetCode(Object* frame);
}
// NOLINTEND(readability-identifier-naming)

namespace {

// A positive decision is the number of a name.
enum Decision : std::int8_t { kSkip = 0, kSkipWithCallees = -1, kNameEachCall = -2 };

// The events of a profile function.
enum ProfileEvent : std::uint8_t { kCall = 0, kReturn = 3, kCCall, kCException, kCReturn };

struct Tracer {
  probe::CallRecorder recorder;
  int (*get_extra)(Object* code, std::ptrdiff_t index, void** extra);
  int (*set_extra)(Object* code, std::ptrdiff_t index, void* extra);
  std::ptrdiff_t extra_index;

  // The Python module, and its sys.monitoring.DISABLE.
  Object* module;
  Object* disable;
  bool is_on;
  bool traces_builtins;
  // Decisions of an earlier generation no longer hold.
  std::uint64_t generation;
  std::uint32_t starts;
};
Tracer tracer{};

struct TracedThread {
  std::uint32_t starts_seen;
  // It falls with each call, as a stack pointer does.
  std::uintptr_t position;
  std::uint32_t skipping_calls;
  std::int32_t untraced_scopes;
};
thread_local constinit TracedThread traced_thread{};

// Calls that were open when tracing stopped have had no end.
TracedThread& restart(TracedThread& thread) {
  tracer.recorder.leave(buffer::kPythonNesting, UINTPTR_MAX);
  return thread = {tracer.starts, UINTPTR_MAX / 2, 0, thread.untraced_scopes};
}

TracedThread& this_thread() {
  TracedThread& thread = traced_thread;
  return thread.starts_seen == tracer.starts ? thread : restart(thread);
}

// Nothing if the module has raised an exception, such as KeyboardInterrupt. That is the program's.
std::optional<std::int32_t> ask_module(const char* method, Object* argument) {
  Object* answer = PyObject_CallMethod(tracer.module, method, "(O)", argument);
  if (answer == nullptr) return std::nullopt;
  return static_cast<std::int32_t>(PyLong_AsLong(Reference(answer).get()));
}

[[gnu::always_inline]] inline std::optional<std::int32_t> known_decision(Object* code) {
  void* extra = nullptr;
  tracer.get_extra(code, tracer.extra_index, &extra);
  const auto kept = reinterpret_cast<std::uintptr_t>(extra);
  if (kept >> 32 != tracer.generation) return std::nullopt;
  return static_cast<std::int32_t>(kept);
}

std::optional<std::int32_t> decide(Object* code) {
  const std::optional<std::int32_t> decision = ask_module("decide", code);
  if (!decision) return std::nullopt;
  const std::uintptr_t kept = tracer.generation << 32 | static_cast<std::uint32_t>(*decision);
  const int error = tracer.set_extra(code, tracer.extra_index, reinterpret_cast<void*>(kept));
  return error == 0 ? decision : std::nullopt;
}

// False on an exception. `namer` is the module's method for kNameEachCall.
[[gnu::always_inline]] inline bool begin_call(std::int32_t decision, const char* namer,
                                              Object* callee) {
  TracedThread& thread = this_thread();
  const std::uintptr_t position = --thread.position;
  if (decision == kSkipWithCallees) ++thread.skipping_calls;
  if (thread.skipping_calls > 0 || thread.untraced_scopes > 0) return true;
  const std::optional<std::int32_t> name =
      decision == kNameEachCall ? ask_module(namer, callee) : decision;
  if (name.value_or(0) <= 0) return name.has_value();
  const probe::TracedCall call{position, static_cast<std::uint32_t>(*name), buffer::kPythonNesting};
  if (tracer.recorder.try_enter(call) == probe::Entered::kNotReady) tracer.recorder.enter(call);
  return true;
}

[[gnu::always_inline]] inline void end_call(std::int32_t decision) {
  TracedThread& thread = this_thread();
  if (decision == kSkipWithCallees && thread.skipping_calls > 0) --thread.skipping_calls;
  const std::uintptr_t position = thread.position++;
  if (!tracer.recorder.try_leave(buffer::kPythonNesting, position)) {
    tracer.recorder.leave(buffer::kPythonNesting, position);
  }
}

// These two return the decision, or nothing on an exception or if there is none.
[[gnu::always_inline]] inline std::optional<std::int32_t> begin_code(Object* code) {
  std::optional<std::int32_t> decision = known_decision(code);
  if (!decision) decision = decide(code);
  if (decision.value_or(kSkip) == kSkip) return decision;
  return begin_call(*decision, "name_call", code) ? decision : std::nullopt;
}

[[gnu::always_inline]] inline std::optional<std::int32_t> end_code(Object* code) {
  const std::optional<std::int32_t> decision = known_decision(code);
  if (decision.value_or(kSkip) != kSkip) end_call(*decision);
  return decision;
}

// The interpreter then no longer reports the event for that code. Not all events allow this.
Object* disable_if(bool is_unwanted) {
  if (!is_unwanted) return none();
  Py_IncRef(tracer.disable);
  return tracer.disable;
}

template <bool kMayDisable>
Object* on_begin(Object* /*self*/, Object* const* arguments, std::ptrdiff_t /*count*/) {
  const std::optional<std::int32_t> decision = begin_code(arguments[0]);
  return decision ? disable_if(kMayDisable && decision == kSkip) : nullptr;
}

template <bool kMayDisable>
Object* on_end(Object* /*self*/, Object* const* arguments, std::ptrdiff_t /*count*/) {
  return disable_if(end_code(arguments[0]) == kSkip && kMayDisable);
}

int on_profile_event(Object* /*self*/, Object* frame, int event, Object* argument) {
  if (!tracer.is_on) {
    PyEval_SetProfile(nullptr, nullptr);
    return 0;
  }
  if (event >= kCCall && !tracer.traces_builtins) return 0;
  Object* code =
      PyFrame_GetCode != nullptr ? PyFrame_GetCode(frame) : PyObject_GetAttrString(frame, "f_code");
  if (code == nullptr) return -1;
  // The frame keeps it alive.
  Py_DecRef(code);
  if (event == kCall) return begin_code(code) ? 0 : -1;
  if (event == kReturn) end_code(code);
  if (event < kCCall || known_decision(code).value_or(kSkip) == kSkip) return 0;
  if (event == kCCall) return begin_call(kNameEachCall, "name_builtin", argument) ? 0 : -1;
  end_call(kNameEachCall);
  return 0;
}

// The rest are the module's to call, with the right arguments.
Object* define(Object* /*self*/, Object* const* arguments, std::ptrdiff_t /*count*/) {
  const char* text = PyUnicode_AsUTF8(arguments[0]);
  if (text == nullptr) return nullptr;
  char* kept = strndup(text, buffer::kLongestText);
  const std::uint32_t name =
      kept != nullptr ? tracer.recorder.define(buffer::kPythonNesting, kept) : 0;
  if (name == 0) std::free(kept);
  // NOLINTNEXTLINE(clang-analyzer-unix.Malloc): the recorder holds it.
  return PyLong_FromLong(name);
}

Object* is_installed(Object* /*self*/, Object* const* arguments, std::ptrdiff_t /*count*/) {
  return PyLong_FromLong(is_installed_code(Reference::to(arguments[0]).text()) ? 1 : 0);
}

Object* start(Object* /*self*/, Object* const* arguments, std::ptrdiff_t /*count*/) {
  tracer.generation = PyLong_AsLong(arguments[0]);
  tracer.traces_builtins = PyLong_AsLong(arguments[1]) != 0;
  tracer.is_on = true;
  ++tracer.starts;
  return none();
}

Object* stop(Object* /*self*/, Object* const* /*arguments*/, std::ptrdiff_t /*count*/) {
  tracer.is_on = false;
  restart(traced_thread);
  return none();
}

// It may be given a frame that is just beginning.
Object* profile_thread(Object* /*self*/, Object* const* arguments, std::ptrdiff_t count) {
  PyEval_SetProfile(on_profile_event, nullptr);
  return count == 0 || on_profile_event(nullptr, arguments[0], kCall, nullptr) == 0 ? none()
                                                                                    : nullptr;
}

Object* add_untraced(Object* /*self*/, Object* const* arguments, std::ptrdiff_t /*count*/) {
  traced_thread.untraced_scopes += static_cast<std::int32_t>(PyLong_AsLong(arguments[0]));
  return none();
}

template <auto& Function>
void add_function(Object* holder, const char* name) {
  constexpr int kFastCall = 0x80;
  static Definition definition{
      name,
      reinterpret_cast<decltype(Definition::function)>(reinterpret_cast<void (*)()>(Function)),
      kFastCall};
  PyObject_SetAttrString(holder, name,
                         Reference(PyCFunction_NewEx(&definition, nullptr, nullptr)).get());
}

// These were renamed in 3.12.
template <class Function>
bool find_unstable(Function& function, const char* name, const char* older_name) {
  void* found = dlsym(RTLD_DEFAULT, name);
  function = reinterpret_cast<Function>(found != nullptr ? found : dlsym(RTLD_DEFAULT, older_name));
  return function != nullptr;
}

}  // namespace

// Gives `holder` the functions above. Returns 0 if nothing can be recorded.
extern "C" [[gnu::visibility("default")]] int ringside_internal_python_tracer(Object* module,
                                                                              Object* holder,
                                                                              Object* disable) {
  const auto* recorder = probe::load_table<probe::CallRecorder>(probe::kCallRecorderSymbol);
  std::ptrdiff_t (*request_index)(void (*free)(void*)) = nullptr;
  if (recorder == nullptr ||
      !find_unstable(tracer.get_extra, "PyUnstable_Code_GetExtra", "_PyCode_GetExtra") ||
      !find_unstable(tracer.set_extra, "PyUnstable_Code_SetExtra", "_PyCode_SetExtra") ||
      !find_unstable(request_index, "PyUnstable_Eval_RequestCodeExtraIndex",
                     "_PyEval_RequestCodeExtraIndex")) {
    return 0;
  }
  // The state here is one interpreter's.
  if (tracer.module != nullptr) return 0;
  tracer.extra_index = request_index(nullptr);
  if (tracer.extra_index < 0) return 0;
  tracer.recorder = *recorder;
  Py_IncRef(tracer.module = module);
  Py_IncRef(tracer.disable = disable);
  add_function<on_begin<true>>(holder, "on_start");
  add_function<on_begin<false>>(holder, "on_throw");
  add_function<on_end<true>>(holder, "on_return");
  add_function<on_end<false>>(holder, "on_unwind");
  add_function<define>(holder, "define");
  add_function<is_installed>(holder, "is_installed");
  add_function<start>(holder, "start");
  add_function<stop>(holder, "stop");
  add_function<profile_thread>(holder, "profile_thread");
  add_function<add_untraced>(holder, "add_untraced");
  return 1;
}

}  // namespace ringside::python
