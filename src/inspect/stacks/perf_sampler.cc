#include "inspect/stacks/perf_sampler.h"

#include <sys/mman.h>

#include <atomic>
#include <bit>

#include "base/files.h"
#include "base/perf_event.h"
#include "base/processor.h"

namespace ringside {
namespace {

// Each sample takes this much of the ring, however little stack there is.
constexpr std::uint32_t kSampledStackBytes = 31 * 1024;
constexpr std::size_t kLargestRing = std::size_t{256} * 1024;
constexpr std::size_t kSmallestRing = std::size_t{64} * 1024;

// Rings count as locked memory, of which an ordinary user has a few MiB, so only a few are large.
constexpr int kMostLargeRings = 16;
std::atomic<int> rings_mapped = 0;

Descriptor open_sampling_event(pid_t thread, Nanoseconds period, bool with_kernel) {
  perf_event_attr attributes{};
  attributes.size = PERF_ATTR_SIZE_VER3;
  attributes.type = kTaskClock.type;
  attributes.config = kTaskClock.config;
  attributes.sample_period = period;
  attributes.sample_type =
      PERF_SAMPLE_TIME | PERF_SAMPLE_READ | PERF_SAMPLE_REGS_USER | PERF_SAMPLE_STACK_USER;
  attributes.sample_regs_user = processor::kPerfRegisterMask;
  attributes.sample_stack_user = kSampledStackBytes;
  attributes.exclude_kernel = with_kernel ? 0 : 1;
  attributes.exclude_hv = 1;
  attributes.use_clockid = 1;
  attributes.clockid = CLOCK_MONOTONIC;
  attributes.wakeup_events = 1;
  return Descriptor(static_cast<int>(
      syscall(SYS_perf_event_open, &attributes, thread, -1, -1, PERF_FLAG_FD_CLOEXEC)));
}

}  // namespace

PerfSampler::PerfSampler(pid_t thread, Nanoseconds period)
    : event_(open_sampling_event(thread, period, true)) {
  if (!event_) event_ = open_sampling_event(thread, period, false);
  if (!event_) throw_errno("cannot open a perf event");
  size_ = rings_mapped < kMostLargeRings ? kLargestRing : kSmallestRing;
  for (; size_ >= kSmallestRing; size_ /= 2) {
    const std::size_t length = getpagesize() + size_;
    void* memory = mmap(nullptr, length, PROT_READ | PROT_WRITE, MAP_SHARED, event_.get(), 0);
    if (memory == MAP_FAILED) continue;
    ++rings_mapped;
    mapping_ = {memory, [length](void* mapped) {
                  munmap(mapped, length);
                  --rings_mapped;
                }};
    return;
  }
  throw_errno("cannot lock memory for a perf event (see ulimit -l)");
}

// After its header, a sample has the time, the count, the registers' kind, the registers, the room
// for the stack, the stack, and how much of that is filled.
std::optional<PerfSample> PerfSampler::decode() {
  constexpr std::size_t kRegisters = 4;
  constexpr std::size_t kStack = kRegisters + std::popcount(processor::kPerfRegisterMask) + 1;
  if (record_.size() <= kStack || record_[3] != PERF_SAMPLE_REGS_ABI_64) return std::nullopt;
  PerfSample sample;
  sample.time = static_cast<Nanoseconds>(record_[1]);
  sample.cpu_time = static_cast<Nanoseconds>(record_[2] - std::exchange(cpu_time_, record_[2]));
  sample.state.program_counter = record_[kRegisters + processor::kPerfProgramCounterIndex];
  for (int number = 0; number < processor::kRegisterCount; ++number) {
    sample.state.registers[number] = record_[kRegisters + processor::perf_register_index(number)];
  }
  sample.stack = {reinterpret_cast<const char*>(&record_[kStack]),
                  std::min(record_.back(), record_[kStack - 1])};
  return sample;
}

std::optional<PerfSample> PerfSampler::next() {
  auto& control = *static_cast<perf_event_mmap_page*>(mapping_.get());
  const char* ring = static_cast<const char*>(mapping_.get()) + getpagesize();
  while (control.data_tail != std::atomic_ref(control.data_head).load(std::memory_order_acquire)) {
    const std::size_t begin = control.data_tail % size_;
    perf_event_header header{};
    std::memcpy(&header, ring + begin, sizeof header);
    record_.resize(header.size / sizeof(std::uint64_t));
    // A record may go on at the ring's start.
    const std::size_t first_part = std::min<std::size_t>(header.size, size_ - begin);
    auto* bytes = reinterpret_cast<char*>(record_.data());
    std::memcpy(bytes, ring + begin, first_part);
    std::memcpy(bytes + first_part, ring, header.size - first_part);
    std::atomic_ref(control.data_tail)
        .store(control.data_tail + header.size, std::memory_order_release);
    if (header.type == PERF_RECORD_LOST) lost_ += record_[2];
    if (header.type != PERF_RECORD_SAMPLE) continue;
    if (std::optional<PerfSample> sample = decode()) return sample;
  }
  return std::nullopt;
}

}  // namespace ringside
