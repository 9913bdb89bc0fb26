// Reads and decompresses the files that a verdict needs, and nothing more. For benchmarks/scale.py.
#include <cstdio>

#include "storage/segment_file.h"

int main(int count, char** arguments) {
  if (count != 2) return 2;
  const ringside::Path recording = arguments[1];
  std::size_t stored = 0;
  for (const std::string& name : ringside::list_directory(recording)) {
    const std::vector<std::uint64_t> states = ringside::numbered_files(recording / name, "state-");
    if (states.empty()) continue;
    ringside::replay_file(ringside::numbered_file(recording / name, "state-", states.back()),
                          [&](std::string_view /*content*/, std::size_t size) { stored += size; });
  }
  std::printf("%zu\n", stored);
  return 0;
}
