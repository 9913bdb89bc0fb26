#include "base/progress.h"

#include <fmt/format.h>

#include <algorithm>

#include "base/files.h"

namespace ringside {

void Progress::add(std::uint64_t amount) {
  done_ += amount;
  if (monotonic_now() < next_) return;
  // A terminal's line is rewritten; a log gets few lines.
  line_is_open_ = isatty(STDERR_FILENO) != 0;
  next_ = monotonic_now() + (line_is_open_ ? 200 * kMillisecond : 5 * kSecond);
  write_all(STDERR_FILENO, fmt::format("ringside: {}% of the recording read{}",
                                       100 * done_ / std::max({total_, done_, std::uint64_t{1}}),
                                       line_is_open_ ? '\r' : '\n'));
}

void Progress::finish() {
  if (std::exchange(line_is_open_, false)) write_all(STDERR_FILENO, "\033[K");
}

}  // namespace ringside
