// Access to memory that another thread or process reads or writes at the same time.
#pragma once

#include <array>
#include <bit>
#include <cstdint>
#include <cstring>
#include <type_traits>

namespace ringside::shared {

template <class Value>
Value load(const Value& field) {
  Value value;
  __atomic_load(&field, &value, __ATOMIC_ACQUIRE);
  return value;
}

template <class Value>
void store(Value& field, std::type_identity_t<Value> value) {
  __atomic_store(&field, &value, __ATOMIC_RELEASE);
}

// For a counter with one writer, which needs no locked instruction.
template <class Value>
void increment(Value& counter) {
  store(counter, static_cast<Value>(load(counter) + 1));
}

// For a counter with many writers. Returns the new value.
template <class Value>
Value claim(Value& counter, std::type_identity_t<Value> amount = 1) {
  return __atomic_add_fetch(&counter, amount, __ATOMIC_ACQ_REL);
}

template <class Value>
bool replace(Value& field, Value expected, Value desired) {
  return __atomic_compare_exchange(&field, &expected, &desired, false, __ATOMIC_ACQ_REL,
                                   __ATOMIC_ACQUIRE);
}

using Word [[gnu::may_alias]] = std::uint64_t;

// Word by word, in order: no field is torn, but fields may be of different moments.
template <class Record>
Record copy_out(const Record& source) {
  static_assert(sizeof(Record) % sizeof(Word) == 0 && alignof(Record) >= alignof(Word));
  // A Record would first be given its defaults, which takes longer than the copy.
  std::array<std::uint64_t, sizeof(Record) / sizeof(std::uint64_t)> words;
#pragma GCC unroll 16
  for (std::size_t word = 0; word < sizeof(Record) / sizeof(Word); ++word) {
    words[word] = __atomic_load_n(reinterpret_cast<const Word*>(&source) + word, __ATOMIC_ACQUIRE);
  }
  return std::bit_cast<Record>(words);
}

template <class Record>
void copy_in(Record& target, const Record& record, std::size_t first_word = 0) {
  static_assert(sizeof(Record) % sizeof(Word) == 0 && alignof(Record) >= alignof(Word));
#pragma GCC unroll 16
  for (std::size_t word = first_word; word < sizeof(Record) / sizeof(Word); ++word) {
    __atomic_store_n(reinterpret_cast<Word*>(&target) + word,
                     reinterpret_cast<const Word*>(&record)[word], __ATOMIC_RELEASE);
  }
}

// Slots that are reused begin with a serial number, which is 0 while the rest is rewritten.
template <class Slot>
void publish(Slot& slot, const Slot& content) {
  store(slot.serial, 0);
  copy_in(slot, content, 1);
  store(slot.serial, content.serial);
}

// Zeroes a slot, its serial first.
template <class Slot>
void clear(Slot& slot) {
#pragma GCC unroll 16
  for (std::size_t word = 0; word < sizeof(Slot) / sizeof(Word); ++word) {
    __atomic_store_n(reinterpret_cast<Word*>(&slot) + word, 0, __ATOMIC_RELEASE);
  }
}

// Much cheaper than copying and comparing. `known` must have no padding.
template <class Record>
bool still_holds(const Record& source, const Record& known) {
  Word differences = 0;
#pragma GCC unroll 16
  for (std::size_t word = 0; word < sizeof(Record) / sizeof(Word); ++word) {
    differences |=
        __atomic_load_n(reinterpret_cast<const Word*>(&source) + word, __ATOMIC_ACQUIRE) ^
        reinterpret_cast<const Word*>(&known)[word];
  }
  return differences == 0;
}

// Copies a slot. The copy's serial is 0 if the slot was empty, or was rewritten meanwhile.
template <class Slot>
Slot read_slot(const Slot& slot) {
  Slot content = copy_out(slot);
  if (load(slot.serial) != content.serial) content.serial = 0;
  return content;
}

}  // namespace ringside::shared
