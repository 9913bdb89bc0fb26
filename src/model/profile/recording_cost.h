#pragma once

#include <string>
#include <vector>

#include "base/text.h"

namespace ringside {

// What it took to record an attempt, and what was lost.
struct RecordingCost {
  // The size of the agents' files, and of those that hold the state and the history of calls.
  std::uint64_t bytes = 0;
  std::uint64_t bytes_of_calls = 0;
  std::uint64_t calls = 0;
  // The most shared memory that one process uses.
  std::uint64_t ring_bytes = 0;
  // How many agents report their usage, their mean share of a core, and their largest peak memory.
  int agents = 0;
  double agent_load = 0;
  std::uint64_t agent_memory = 0;

  struct Loss {
    const char* key;
    const char* what;
    std::uint64_t count;
  };
  // One entry for each kind, even where the count is 0.
  std::vector<Loss> losses;

  // "nothing was lost", or "lost: 3 events, 1 sample".
  std::string describe_losses() const {
    std::string text;
    for (const Loss& loss : losses) {
      if (loss.count > 0) text += (text.empty() ? "lost: " : ", ") + counted(loss.count, loss.what);
    }
    return text.empty() ? "nothing was lost" : text;
  }

  double bytes_per_call() const {
    return calls > 0 ? static_cast<double>(bytes_of_calls) / static_cast<double>(calls) : 0;
  }
};

}  // namespace ringside
