// Tells when the program does nothing but test its requests, and so waits for them. A program that
// works between its tests does not wait. The tests only leave counts here, and the lifeline's
// thread judges them.
#pragma once

#include <cstdint>

namespace ringside::probe::mpi {

// Only the calling thread can poll from now on. Any other may test for hours beside the real work.
void watch_for_polling();
bool may_poll();

// Spans a call that tests.
class Test {
 public:
  Test();
  ~Test();
  Test(const Test&) = delete;
  Test& operator=(const Test&) = delete;

  // The call with this serial was not complete.
  void note_miss(std::uint64_t serial) const;

 private:
  bool is_watched_;
};

// For the lifeline's thread, at each heartbeat.
void look_for_polling();

}  // namespace ringside::probe::mpi
