// The functions of CPython that the probe calls, all of which it has had since 3.8. They are null
// unless the program is, or is linked with, CPython.
#pragma once

#include <cstddef>
#include <string_view>
#include <utility>

namespace ringside::python {

struct Object;

// A PyMethodDef for a function that takes a tuple of arguments, and keywords.
struct Definition {
  const char* name;
  Object* (*function)(Object* self, Object* arguments, Object* keywords);
  int flags = 3;
  const char* documentation = nullptr;
};

#define RINGSIDE_WEAK [[gnu::weak, gnu::visibility("default")]]
// NOLINTBEGIN(readability-identifier-naming, bugprone-reserved-identifier,
// bugprone-dynamic-static-initializers)
extern "C" {
RINGSIDE_WEAK extern Object _Py_NoneStruct;
RINGSIDE_WEAK const char* Py_GetVersion();
RINGSIDE_WEAK int Py_IsInitialized();
RINGSIDE_WEAK int Py_AddPendingCall(int (*function)(void*), void* argument);
RINGSIDE_WEAK void Py_IncRef(Object* object);
RINGSIDE_WEAK void Py_DecRef(Object* object);
RINGSIDE_WEAK void* PyGILState_GetThisThreadState();
RINGSIDE_WEAK int PySys_AddAuditHook(int (*hook)(const char*, Object*, void*), void* argument);
RINGSIDE_WEAK Object* PySys_GetObject(const char* name);
RINGSIDE_WEAK Object* PyImport_ImportModule(const char* name);
RINGSIDE_WEAK Object* PyDict_GetItemString(Object* dictionary, const char* key);
RINGSIDE_WEAK Object* PyObject_GetAttrString(Object* object, const char* name);
RINGSIDE_WEAK int PyObject_SetAttrString(Object* object, const char* name, Object* value);
RINGSIDE_WEAK Object* PyObject_CallFunctionObjArgs(Object* callable, ...);
RINGSIDE_WEAK Object* PyObject_CallMethod(Object* object, const char* name, const char* format,
                                          ...);
RINGSIDE_WEAK Object* PyObject_Str(Object* object);
RINGSIDE_WEAK Object* PyObject_Type(Object* object);
RINGSIDE_WEAK Object* PyCFunction_NewEx(Definition* definition, Object* self, Object* module);
RINGSIDE_WEAK Object* PyDescr_NewMethod(Object* type, Definition* definition);
RINGSIDE_WEAK int PyList_Append(Object* list, Object* item);
RINGSIDE_WEAK std::ptrdiff_t PyTuple_Size(Object* tuple);
RINGSIDE_WEAK Object* PyTuple_GetItem(Object* tuple, std::ptrdiff_t index);
RINGSIDE_WEAK const char* PyUnicode_AsUTF8(Object* string);
RINGSIDE_WEAK long PyLong_AsLong(Object* number);
RINGSIDE_WEAK Object* PyException_GetTraceback(Object* exception);
RINGSIDE_WEAK void PyErr_SetString(Object* type, const char* message);
RINGSIDE_WEAK void PyErr_Clear();
}
// NOLINTEND(readability-identifier-naming, bugprone-reserved-identifier,
// bugprone-dynamic-static-initializers)
#undef RINGSIDE_WEAK

// Owns a reference, or is null. What fails leaves no exception behind.
class Reference {
 public:
  explicit Reference(Object* owned = nullptr) : object_(owned) {
    if (owned == nullptr) PyErr_Clear();
  }
  static Reference to(Object* borrowed) {
    Py_IncRef(borrowed);
    return Reference(borrowed);
  }
  Reference(Reference&& other) noexcept : object_(std::exchange(other.object_, nullptr)) {}
  Reference& operator=(Reference&& other) noexcept {
    std::swap(object_, other.object_);
    return *this;
  }
  ~Reference() { Py_DecRef(object_); }

  Object* get() const { return object_; }
  explicit operator bool() const { return object_ != nullptr && object_ != &_Py_NoneStruct; }
  Reference operator[](const char* attribute) const {
    return Reference(*this ? PyObject_GetAttrString(object_, attribute) : nullptr);
  }
  // Empty unless it is a string. The text lasts as long as the object.
  std::string_view text() const {
    const char* text = *this ? PyUnicode_AsUTF8(object_) : "";
    if (text == nullptr) PyErr_Clear();
    return text != nullptr ? text : "";
  }

 private:
  Object* object_;
};

inline Object* none() {
  Py_IncRef(&_Py_NoneStruct);
  return &_Py_NoneStruct;
}

// Null unless the program has imported it.
inline Reference imported_module(const char* name) {
  Object* modules = PySys_GetObject("modules");
  return Reference::to(modules != nullptr ? PyDict_GetItemString(modules, name) : nullptr);
}

}  // namespace ringside::python
