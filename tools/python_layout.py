#!/usr/bin/env python3
"""Prints the row of src/base/python_layouts.h for each Python named, from its own headers."""

import subprocess
import sys
import tempfile
from pathlib import Path

PROGRAM = r"""
#define Py_BUILD_CORE
#include <Python.h>
#include <frameobject.h>
#include <stddef.h>
#include <internal/pycore_pystate.h>
#define AT(type, member) (int)offsetof(type, member)
#if PY_MINOR_VERSION >= 9
#include <internal/pycore_interp.h>
#include <internal/pycore_runtime.h>
#endif
#if PY_MINOR_VERSION >= 11
#include <internal/pycore_frame.h>
#endif
#if PY_MINOR_VERSION >= 14
#include <internal/pycore_interpframe.h>
#endif
#if PY_MINOR_VERSION >= 11
#include <internal/pycore_dict.h>
#endif

// offsetof cannot name a bit field.
static int bit_of_kind(void) {
  static PyASCIIObject string;
  string.state.kind = 1;
  int bit = 0;
  while ((((unsigned char*)&string)[bit / 8] >> bit % 8 & 1) == 0) ++bit;
  return bit;
}

int main(void) {
  const int row[] = {
      PY_MINOR_VERSION,
#ifdef Py_GIL_DISABLED
      1,
#else
      0,
#endif
#if PY_MINOR_VERSION < 11
      AT(_PyRuntimeState, interpreters.head), AT(PyInterpreterState, next),
      AT(PyInterpreterState, tstate_head),
#elif PY_MINOR_VERSION < 13
      AT(_PyRuntimeState, interpreters.head), AT(PyInterpreterState, next),
      AT(PyInterpreterState, threads.head),
#else
      AT(_PyRuntimeState, debug_offsets.runtime_state.interpreters_head),
      AT(_PyRuntimeState, debug_offsets.interpreter_state.next),
      AT(_PyRuntimeState, debug_offsets.interpreter_state.threads_head),
#endif
      AT(PyThreadState, next), AT(PyThreadState, thread_id),
#if PY_MINOR_VERSION < 11
      -1,
#else
      AT(PyThreadState, native_thread_id),
#endif
#if PY_MINOR_VERSION < 11
      AT(PyThreadState, frame), -1, AT(PyFrameObject, f_back), AT(PyFrameObject, f_code),
      AT(PyFrameObject, f_lasti), -1,
#elif PY_MINOR_VERSION < 13
      AT(PyThreadState, cframe), AT(_PyCFrame, current_frame), AT(_PyInterpreterFrame, previous),
      AT(_PyInterpreterFrame, f_code), AT(_PyInterpreterFrame, prev_instr),
#if PY_MINOR_VERSION == 11
      AT(_PyInterpreterFrame, is_entry),
#else
      AT(_PyInterpreterFrame, owner),
#endif
#else
      AT(PyThreadState, current_frame), -1, AT(_PyInterpreterFrame, previous),
      AT(_PyInterpreterFrame, f_executable), AT(_PyInterpreterFrame, instr_ptr),
      AT(_PyInterpreterFrame, owner),
#endif
#if PY_MINOR_VERSION < 10
      AT(PyFrameObject, f_executing),
#elif PY_MINOR_VERSION == 10
      AT(PyFrameObject, f_state),
#else
      AT(_PyInterpreterFrame, owner),
#endif
      AT(PyCodeObject, co_flags), AT(PyCodeObject, co_filename),
#if PY_MINOR_VERSION < 11
      AT(PyCodeObject, co_name),
#else
      AT(PyCodeObject, co_qualname),
#endif
      AT(PyCodeObject, co_firstlineno),
#if PY_MINOR_VERSION < 10
      AT(PyCodeObject, co_lnotab), -1,
#elif PY_MINOR_VERSION == 10
      AT(PyCodeObject, co_linetable), -1,
#else
      AT(PyCodeObject, co_linetable), AT(PyCodeObject, co_code_adaptive),
#endif
#if defined(Py_GIL_DISABLED) && PY_MINOR_VERSION >= 14
      AT(PyCodeObject, co_tlbc), AT(_PyInterpreterFrame, tlbc_index),
#else
      -1, -1,
#endif
      AT(PyVarObject, ob_size), AT(PyBytesObject, ob_sval), bit_of_kind(), sizeof(PyASCIIObject),
      sizeof(PyCompactUnicodeObject),
#if PY_MINOR_VERSION < 11
      AT(PyFrameObject, f_localsplus), AT(PyFrameObject, f_globals), AT(PyCodeObject, co_varnames),
      -1,
#else
      AT(_PyInterpreterFrame, localsplus), AT(_PyInterpreterFrame, f_globals),
      AT(PyCodeObject, co_localsplusnames), AT(PyDictKeysObject, dk_nentries),
#endif
      AT(PyDictObject, ma_keys), AT(PyTupleObject, ob_item)};
  for (size_t index = 0; index < sizeof row / sizeof *row; ++index) {
    printf(index == 0 ? "{%d" : ", %d", row[index]);
  }
  puts("},");
}
"""


def layout_row(python: str) -> str:
    ask = "import sysconfig; print(sysconfig.get_path('include'))"
    headers = subprocess.check_output([python, "-c", ask], text=True).strip()
    with tempfile.TemporaryDirectory() as directory:
        program = Path(directory) / "layout"
        compiler = ["cc", "-x", "c", "-", f"-I{headers}", f"-I{headers}/internal", "-o", program]
        subprocess.run([str(word) for word in compiler], input=PROGRAM, text=True, check=True)
        return subprocess.check_output([program], text=True).strip()


if __name__ == "__main__":
    for name in sys.argv[1:]:
        print(layout_row(name))
