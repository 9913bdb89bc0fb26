// Records the exceptions that may explain a fault: all that end the program, and of those that are
// caught, the ones that reach the user's code or come from a GPU.
#include <unistd.h>

#include "base/machine.h"
#include "probe/hooks/redirect.h"
#include "probe/process.h"
#include "probe/python/own_frames.h"
#include "probe/python/watch.h"

namespace ringside::python {
namespace {

const Layout* layout = nullptr;

// A failed download's message has its URL, in which the user's part and the query may be secrets.
void hide_credentials(std::span<char> message) {
  const std::string_view text(message.data());
  for (std::size_t start = 0, end = 0; start < text.size(); start = end + 1) {
    end = std::min(text.find_first_of(" \n", start), text.size());
    const std::string_view word = text.substr(start, end - start);
    const auto hide = [&](std::size_t from, std::size_t to) {
      std::fill(&message[start + from], &message[start + to], '*');
    };
    const std::size_t scheme = word.find("://");
    const std::size_t at = word.rfind('@');
    if (at != std::string_view::npos && scheme < at) hide(scheme + 3, at);
    if (const std::size_t query = word.find('?'); word.find('=', query) != std::string_view::npos) {
      hide(query + 1, word.size());
    }
  }
}

void store(RaisedException raised) {
  const probe::Recorder* recorder = shared::load(probe::current_recorder);
  if (recorder == nullptr) return;
  PythonSlots& slots = recorder->writer.ring().python;
  raised.first = raised.last = monotonic_now();
  raised.count = 1;
  hide_credentials(raised.message);
  auto* slot = std::ranges::find_if(slots.exceptions, [&](const RaisedException& each) {
    return each.is_alike(raised) && each.file == raised.file;
  });
  if (slot != slots.exceptions.end()) {
    raised.serial = slot->serial;
    raised.first = slot->first;
    // One that turns out to be uncaught may have been counted when it was raised.
    raised.count = slot->count + (raised.is_uncaught == 0 ? 1 : 0);
    raised.is_uncaught |= slot->is_uncaught;
  } else {
    raised.serial = ++slots.exceptions_taken;
    slot = std::ranges::min_element(slots.exceptions, {}, [](const RaisedException& each) {
      return each.is_uncaught != 0 ? kNever : each.last;
    });
  }
  shared::publish(*slot, raised);
}

void set_place(RaisedException& raised, std::string_view function, std::string_view file,
               int line) {
  assign_text(raised.function, function);
  assign_text(raised.file,
              file.substr(file.size() - std::min(file.size(), raised.file.size() - 1)));
  raised.line = line;
}

// Whether the exception has left a frame of the user's, and so has been recorded already.
bool has_passed_user(Object* exception) {
  for (Reference entry = Reference(PyException_GetTraceback(exception))["tb_next"]; entry;
       entry = entry["tb_next"]) {
    if (!is_installed_code(entry["tb_frame"]["f_code"]["co_filename"].text())) return true;
  }
  return false;
}

void set_place(RaisedException& raised, Object* exception) {
  bool has_users_place = false;
  for (Reference entry(PyException_GetTraceback(exception)); entry; entry = entry["tb_next"]) {
    const Reference code = entry["tb_frame"]["f_code"];
    const Reference file = code["co_filename"];
    const bool is_users = !is_installed_code(file.text());
    if (!is_users && has_users_place) continue;
    const Reference line = entry["tb_lineno"];
    set_place(raised, code["co_name"].text(), file.text(),
              line ? static_cast<int>(PyLong_AsLong(line.get())) : 0);
    has_users_place = is_users;
  }
}

// In a type object, the name follows the length.
std::string_view name_of_type(const Object* type) {
  const std::string_view name = *reinterpret_cast<const char* const*>(
      reinterpret_cast<const char*>(type) + layout->length + 8);
  return name.substr(name.rfind('.') + 1);
}

bool is_from_gpu(std::string_view type) {
  return type == "OutOfMemoryError" || type == "AcceleratorError";
}

bool is_control_flow(std::string_view type) {
  constexpr auto kTypes =
      std::to_array<std::string_view>({"StopIteration", "StopAsyncIteration", "GeneratorExit",
                                       "CancelledError", "SystemExit", "KeyboardInterrupt"});
  return std::ranges::count(kTypes, type) > 0;
}

// Converting the exception to text could run the program's own code.
void set_message_from_arguments(RaisedException& raised, Object* exception) {
  const Reference arguments = Reference::to(exception)["args"];
  const std::ptrdiff_t count = arguments ? PyTuple_Size(arguments.get()) : 0;
  for (std::ptrdiff_t index = 0; index < count && raised.message[0] == '\0'; ++index) {
    assign_text(raised.message, Reference::to(PyTuple_GetItem(arguments.get(), index)).text());
  }
  PyErr_Clear();
}

// Python calls this with a code object, an offset and the exception, in each frame that it passes.
Object* on_raise(Object* /*self*/, Object* arguments, Object* /*keywords*/) {
  Object* exception = PyTuple_GetItem(arguments, 2);
  const auto* code = reinterpret_cast<const char*>(PyTuple_GetItem(arguments, 0));
  const Reference file = Reference::to(*reinterpret_cast<Object* const*>(code + layout->file));
  const Reference type(PyObject_Type(exception));
  const std::string_view name = name_of_type(type.get());
  if (is_control_flow(name) || (is_installed_code(file.text()) && !is_from_gpu(name)) ||
      has_passed_user(exception)) {
    return none();
  }
  RaisedException raised;
  assign_text(raised.type, name);
  set_place(raised, exception);
  set_message_from_arguments(raised, exception);
  store(raised);
  return none();
}

void monitor_raises() {
  // Of Python's six ids for tools, no kind of tool has been given this one.
  constexpr int kToolId = 4;
  static Definition definition{"ringside_raise", on_raise};
  const Reference monitoring = Reference::to(PySys_GetObject("monitoring"));
  const Reference event = monitoring["events"]["RAISE"];
  const Reference callback(PyCFunction_NewEx(&definition, nullptr, nullptr));
  const auto call = [&](const char* method, const char* format, auto... values) {
    return Reference(PyObject_CallMethod(monitoring.get(), method, format, kToolId, values...))
               .get() != nullptr;
  };
  if (event && callback && call("use_tool_id", "is", "ringside") &&
      call("register_callback", "iOO", event.get(), callback.get())) {
    call("set_events", "iO", event.get());
  }
}

// PyTorch turns the exceptions of its C++ into Python's through this function.
void set_error_of_torch(Object* type, const char* message) {
  if (const std::string_view name = name_of_type(type);
      name == "RuntimeError" || is_from_gpu(name)) {
    RaisedException raised;
    assign_text(raised.type, name);
    assign_text(raised.message, message);
    bool has_users_place = false;
    for_own_frames(kDeepestStack, [&](auto& reader, const Frame& frame) {
      std::array<char, 512> file_buffer;
      std::array<char, 128> name_buffer;
      const std::string_view file = has_users_place ? "" : reader.text(frame.file, file_buffer);
      if (has_users_place || (is_installed_code(file) && raised.line != 0)) return;
      has_users_place = !is_installed_code(file);
      set_place(raised, reader.text(frame.name, name_buffer), file, reader.line(frame));
    });
    store(raised);
  }
  PyErr_SetString(type, message);
}

}  // namespace

// Before 3.12, seeing every exception would slow every line down, so only PyTorch's are seen.
void watch_caught_exceptions() {
  layout = own_layout();
  if (layout->minor_version >= 12) return monitor_raises();
  probe::Module::for_each([](const probe::Module& module) {
    if (!std::string_view(module.path()).ends_with("/libtorch_python.so")) return;
    probe::redirect_references(module, "PyErr_SetString",
                               reinterpret_cast<void*>(set_error_of_torch));
  });
}

void note_uncaught_exception(Object* exception) {
  // An extension may print an exception on any thread, and go on.
  if (probe::current_thread() != getpid()) return;
  const Reference type(PyObject_Type(exception));
  if (!Reference::to(exception) || is_control_flow(name_of_type(type.get()))) return;
  RaisedException raised;
  raised.is_uncaught = 1;
  assign_text(raised.type, name_of_type(type.get()));
  set_place(raised, exception);
  // Python is about to do the same, to print it.
  assign_text(raised.message, Reference(PyObject_Str(exception)).text());
  store(raised);
}

}  // namespace ringside::python
