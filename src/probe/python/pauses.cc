// Times garbage collections, waits for a DataLoader, and compilations by torch.compile.
#include "probe/process.h"
#include "probe/python/watch.h"

namespace ringside::python {
namespace {

// Shorter ones make no rank late, and would soon fill the table.
constexpr Nanoseconds kShortestPause = kMillisecond;

Nanoseconds collection_began = 0;
Nanoseconds compilation_began = 0;
Object* original_next = nullptr;

void note_pause(PauseCause cause, Nanoseconds began) {
  const probe::Recorder* recorder = shared::load(probe::current_recorder);
  const Nanoseconds now = monotonic_now();
  if (recorder == nullptr || began == 0 || now - began < kShortestPause) return;
  PythonSlots& slots = recorder->writer.ring().python;
  const std::uint64_t serial = shared::load(slots.pauses_taken) + 1;
  shared::publish(slots.pauses[serial % PythonSlots::kPauses], Pause{serial, began, now, cause});
  shared::store(slots.pauses_taken, serial);
}

// A collection's start and stop come in turn, unless we were added in between.
Object* on_collection(Object* /*self*/, Object* arguments, Object* /*keywords*/) {
  const Nanoseconds began = std::exchange(collection_began, 0);
  if (Reference::to(PyTuple_GetItem(arguments, 0)).text() == "start") {
    collection_began = monotonic_now();
  } else {
    note_pause(PauseCause::kGarbageCollection, began);
  }
  return none();
}

Object* on_compilation_start(Object* /*self*/, Object* /*arguments*/, Object* /*keywords*/) {
  compilation_began = monotonic_now();
  return none();
}

Object* on_compilation_end(Object* /*self*/, Object* /*arguments*/, Object* /*keywords*/) {
  note_pause(PauseCause::kCompilation, std::exchange(compilation_began, 0));
  return none();
}

Object* next_batch(Object* iterator, Object* /*arguments*/, Object* /*keywords*/) {
  const Nanoseconds began = monotonic_now();
  Object* batch = PyObject_CallFunctionObjArgs(original_next, iterator, nullptr);
  note_pause(PauseCause::kDataLoader, began);
  return batch;
}

void add_callback(const Reference& list, Definition& definition) {
  const Reference function(PyCFunction_NewEx(&definition, nullptr, nullptr));
  if (list && function && PyList_Append(list.get(), function.get()) != 0) PyErr_Clear();
}

// These two return false until their module has been imported.
bool watch_data_loaders() {
  const Reference iterator = imported_module("torch.utils.data.dataloader")["_BaseDataLoaderIter"];
  const Reference original = iterator["__next__"];
  if (!original) return false;
  static Definition definition{"__next__", next_batch};
  Py_IncRef(original_next = original.get());
  const Reference method(PyDescr_NewMethod(iterator.get(), &definition));
  if (method && PyObject_SetAttrString(iterator.get(), "__next__", method.get()) != 0) {
    PyErr_Clear();
  }
  return true;
}

bool watch_compilations() {
  const Reference handler = imported_module("torch._dynamo.callback")["callback_handler"];
  if (!handler) return false;
  static Definition start{"ringside_compilation_start", on_compilation_start};
  static Definition end{"ringside_compilation_end", on_compilation_end};
  add_callback(handler["start_callbacks"], start);
  add_callback(handler["end_callbacks"], end);
  return true;
}

}  // namespace

void watch_garbage_collection() {
  static Definition definition{"ringside_collection", on_collection};
  add_callback(Reference(PyImport_ImportModule("gc"))["callbacks"], definition);
}

void watch_torch() {
  static bool watches_loaders = false;
  static bool watches_compilations = false;
  watches_loaders = watches_loaders || watch_data_loaders();
  watches_compilations = watches_compilations || watch_compilations();
}

}  // namespace ringside::python
