// The memory through which an agent runs causal experiments in its processes. The method is that of
// Curtsinger and Berger, "Coz: Finding Code that Counts with Causal Profiling" (SOSP 2015): code is
// sped up virtually, by pausing all other threads whenever a sample finds a thread in it.
//
// Contract
// - All processes of an agent share one Control. The agent writes the experiment, and the job's
//   threads the rest.
// - Each program has a CodeTable in the first blocks of its event buffer, which only the agent
//   writes. A reader may see an entry half written, which can misjudge one sample and no more.
// - A thread's virtual time is the monotonic time less its own delay.
#pragma once

#include <fcntl.h>
#include <sys/mman.h>

#include "abi/event_buffer.h"
#include "base/descriptor.h"

namespace ringside::causal {

inline constexpr const char* kControlName = "causal";

// It begins like coz.h's counter, whose macros only add to `visits`.
struct alignas(64) ProgressPoint {
  std::uint64_t visits;
  std::uint64_t unused;
  // In virtual time, or 0.
  Nanoseconds last_visit;
  // A thread claims the point with this, and sets `is_named` last.
  std::uint64_t name_hash;
  std::uint8_t is_named;
  std::array<char, 223> name;
};

struct Experiment {
  // 0 for none.
  std::uint32_t place;
  std::uint32_t speedup_percent;
};

struct Control {
  // The most that any thread has been delayed. Each owes pauses until its own delay is as large.
  alignas(64) Nanoseconds delay;
  // The delay when the experiment began. Nobody owes any of that.
  alignas(64) Nanoseconds forgiven;
  alignas(8) Experiment experiment;
  // The agent keeps putting this off, so that an experiment does not outlive it.
  Nanoseconds expires;
  std::array<ProgressPoint, 64> points;
};

// Makes the file if nobody has yet. Null on an error.
inline Control* map_control(const char* path) {
  const Descriptor file(open(path, O_RDWR | O_CREAT | O_CLOEXEC | O_NOFOLLOW, 0600));
  if (!file || posix_fallocate(file.get(), 0, sizeof(Control)) != 0) return nullptr;
  void* memory = mmap(nullptr, sizeof(Control), PROT_READ | PROT_WRITE, MAP_SHARED, file.get(), 0);
  return memory != MAP_FAILED ? static_cast<Control*>(memory) : nullptr;
}

// A sample belongs to its innermost frame that has a place. For other code, the job needs to know
// how to find the caller, and cannot read the unwind tables in a signal handler.
struct CodeRange {
  std::uint64_t begin;
  std::uint32_t size;
  std::uint32_t place;
  processor::FrameLayout frame;
};

// The code that the agent has seen in samples, in the order of addresses.
struct CodeTable {
  std::uint64_t size;
  std::array<CodeRange, 16383> ranges;
};

inline constexpr std::uint32_t kCodeTableBlocks =
    (sizeof(CodeTable) + buffer::kBlockSize - 1) / buffer::kBlockSize;

}  // namespace ringside::causal
