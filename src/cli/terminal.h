#pragma once

#include <string>
#include <vector>

#include "base/clock.h"
#include "base/descriptor.h"

namespace ringside {

// Whether standard input and output are a terminal that can be drawn on.
bool has_terminal();

// The whole screen, and keys as they are pressed. The terminal is put back as it was however the
// process ends or stops, short of SIGKILL. There is at most one, made before any other thread.
class Terminal {
 public:
  struct Size {
    std::size_t columns = 0;
    std::size_t lines = 0;
  };

  Terminal();
  Terminal(const Terminal&) = delete;
  Terminal& operator=(const Terminal&) = delete;
  ~Terminal();

  static Size size();
  // The lines must fit.
  void draw(const std::vector<std::string>& lines);
  // Returns early if the screen has to be drawn again, or `wake` is readable. A key is one byte or
  // a whole escape sequence. A terminal that has gone gives Ctrl-D.
  std::vector<std::string> wait_for_keys(int wake, Nanoseconds timeout);

 private:
  void handle_signals();

  Descriptor signals_;
  std::string shown_;
};

}  // namespace ringside
